// node audit.mjs URL KEY: prints graphql-http's audits that did not pass.
import { auditServer } from "graphql-http";

const [url, key] = process.argv.slice(2);
const results = await auditServer({ url: `${url}?cortex-api-key=${key}` });
const failed = results.filter((result) => result.status !== "ok").map((result) => result.name);
const must = results.filter((result) => result.name.startsWith("MUST")).length;
console.log(JSON.stringify({ all: results.length, must, failed }));
