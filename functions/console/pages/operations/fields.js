// Fields that several forms of this page have.

import { numberField, textField } from "../../lib/form.js";

const TENANT = {
  required: true,
  pattern: "[a-z0-9][a-z0-9_\\-]{0,62}",
  rule: "Use up to 63 lower-case letters, digits, - and _, starting with a letter or a digit.",
};

export const tenantField = (tenant, disabled) =>
  textField("Tenant", tenant, { ...TENANT, disabled });

export const amountField = (label, dollars) =>
  numberField(label, dollars, { min: 0, placeholder: "No limit" });
