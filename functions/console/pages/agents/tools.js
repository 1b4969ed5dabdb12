// The choice of an agent's tools, and of who approves each one's calls.
//
// Each row is a pattern: a tool, a tool server, `*`, or another that the agent has already.
// The server says which patterns reach which tool.

import { fill, h } from "../../lib/dom.js";
import { notice } from "../../lib/parts.js";
import { GroupField } from "./group-field.js";
import { LABELS } from "./settings.js";

/** From the laxest to the strictest. */
export const RULES = {
  never: "Runs at once",
  always: "Needs approval",
  operator: "Needs an operator",
};
const STRICTNESS = Object.keys(RULES);
const EVERY = { name: "*", description: "Also those that the server gets later." };

const strictest = (rules) => STRICTNESS.findLast((rule) => rules.includes(rule)) ?? "never";

class Row {
  box = h("input", { type: "checkbox" });
  select = h("select");
  #through = h("span.small.muted.through");

  constructor({ name, description, approval, selected_by = [], ruled_by = [], comes_with }) {
    Object.assign(this, { name, serverRule: approval, comesWith: comes_with });
    this.selectedBy = selected_by.filter((pattern) => pattern !== name);
    this.ruledBy = ruled_by.filter((pattern) => pattern !== name);
    const title = titleOf(name);
    this.select.ariaLabel = `Approval for ${title}`;
    this.words = `${title} ${description ?? ""}`.toLowerCase();
    const label = h("label", this.box, name === "*" ? title : h("code", name));
    const about = description && h("p.small.muted", { title: description }, description);
    this.element = h(".choice", h(".row", label, this.#through), this.select, about);
  }

  /** `through` is what else brings it, if anything does. No rule is laxer than `least`. */
  show({ isOn, through, rule, least }) {
    this.box.checked = isOn;
    this.box.disabled = Boolean(through);
    fill(this.#through, through && `with ${through}`);
    this.select.hidden = !isOn && !rule;
    const allowed = STRICTNESS.slice(STRICTNESS.indexOf(least));
    if (this.select.options[0]?.value !== least) {
      fill(
        this.select,
        allowed.map((value) => h("option", { value }, RULES[value])),
      );
    }
    this.select.value = strictest([least, rule]);
  }
}

export class ToolPicker {
  #tools;
  #rules;
  #rows;
  #groups;
  #isSet;
  #hadIdleRule;
  #search = h("input", { type: "search", placeholder: "Find a tool", "aria-label": "Find a tool" });
  #noMatch = h("p.muted.choice", { hidden: true }, "No tool matches.");

  /** `offered` is from `/v1/tools`. `isSet(name)` tells whether that setting of the form is on. */
  constructor({ tools, approval }, offered, isSet) {
    this.#tools = [...tools];
    this.#rules = { ...approval };
    this.#isSet = isSet;
    const patterns = [...tools, ...Object.keys(approval)];
    const { loose, groups } = rowsFor(offered.data, patterns);
    this.#groups = groups;
    this.#rows = [...loose, ...groups.flatMap(({ head, rows }) => [head, ...rows])];
    const idle = this.#rows.filter((row) => !this.#isOn(row));
    this.#hadIdleRule = new Set(idle.map((row) => row.name).filter((name) => name in approval));
    for (const row of this.#rows) this.#listenTo(row);
    for (const { rows, details } of groups) {
      details.open = rows.some((row) => patterns.includes(row.name));
    }
    this.#search.addEventListener("input", () => this.#filter());
    // Enter would save the form.
    this.#search.addEventListener("keydown", (e) => e.key === "Enter" && e.preventDefault());
    const [every, ...rest] = loose.map((row) => row.element);
    const list = h(
      ".choices",
      every,
      groups.map((group) => group.element),
      rest,
      this.#noMatch,
    );
    const warnings = offered.warnings.map((words) => notice("warn", words));
    this.tools = new GroupField(LABELS.tools, () => [...this.#tools], warnings, this.#search, list);
    this.approval = this.tools.also(() => this.#rulesInUse());
    this.refresh();
  }

  refresh() {
    const rules = this.#rulesInUse();
    for (const row of this.#rows) {
      const least = strictest([row.serverRule, ...row.ruledBy.map((pattern) => rules[pattern])]);
      const through = !this.#tools.includes(row.name) && this.#through(row);
      row.show({ isOn: this.#isOn(row), through, rule: rules[row.name], least });
    }
    this.#filter();
  }

  #listenTo(row) {
    row.box.addEventListener("change", () => {
      this.#tools = this.#tools.filter((name) => name !== row.name);
      if (row.box.checked) this.#tools.push(row.name);
      this.refresh();
    });
    row.select.addEventListener("change", () => {
      if (row.select.value === "never") delete this.#rules[row.name];
      else this.#rules[row.name] = row.select.value;
      this.refresh();
    });
  }

  #through(row) {
    if (row.comesWith) return this.#isSet(row.comesWith) && LABELS[row.comesWith].toLowerCase();
    const pattern = row.selectedBy.find((name) => this.#tools.includes(name));
    return pattern && (pattern === "*" ? "every tool" : pattern);
  }

  #isOn(row) {
    return this.#tools.includes(row.name) || Boolean(this.#through(row));
  }

  /** A rule goes with its last tool, since one that matches nothing gives each run a warning. */
  #rulesInUse() {
    const chosen = this.#rows.filter((row) => this.#isOn(row));
    const reaching = chosen.flatMap((row) => [row.name, ...row.ruledBy]);
    const used = new Set([...reaching, ...this.#hadIdleRule]);
    return Object.fromEntries(Object.entries(this.#rules).filter(([name]) => used.has(name)));
  }

  #filter() {
    const words = this.#search.value.trim().toLowerCase();
    for (const row of this.#rows) {
      const isAbsent = row.comesWith && row.select.hidden;
      row.element.hidden = isAbsent || !row.words.includes(words);
    }
    for (const { head, rows, details, element } of this.#groups) {
      element.hidden = [head, ...rows].every((row) => row.element.hidden);
      head.element.hidden = element.hidden;
      if (words) details.open = true;
      const chosen = rows.filter((row) => row.box.checked).length;
      fill(details.firstChild, `${chosen} of ${rows.length} tools`);
    }
    this.#noMatch.hidden = this.#rows.some((row) => !row.element.hidden);
  }
}

const titleOf = (name) => (name === "*" ? "Every tool" : name);

function rowsFor(offered, patterns) {
  const known = new Set(["*", ...offered.flatMap(({ name, source }) => [name, source])]);
  const description = "From its settings, and not in this list.";
  const others = [...new Set(patterns)].filter((name) => !known.has(name));
  const own = others.map((name) => ({
    name,
    description: describePattern(name, offered) ?? description,
  }));
  const loose = [EVERY, ...own, ...offered.filter((tool) => !tool.source)];
  const bySource = Map.groupBy(
    offered.filter((tool) => tool.source),
    (tool) => tool.source,
  );
  const groups = [...bySource].map(([name, tools]) => {
    const description = "All the tools of this tool server.";
    const head = new Row({ name, description, ...sharedBy(tools) });
    const rows = tools.map((tool) => new Row(tool));
    const details = h(
      "details",
      h("summary.small.muted"),
      rows.map((row) => row.element),
    );
    return { head, rows, details, element: h(".choice-group", head.element, details) };
  });
  return { loose: loose.map((tool) => new Row(tool)), groups };
}

function describePattern(pattern, offered) {
  const names = offered.filter((tool) => tool.ruled_by.includes(pattern)).map((tool) => tool.name);
  return names.length ? `A pattern for ${names.join(", ")}.` : null;
}

/** What holds for each of these tools. */
function sharedBy(tools) {
  const common = (key) => tools[0][key].filter((p) => tools.every((tool) => tool[key].includes(p)));
  const approval = STRICTNESS.find((rule) => tools.some((tool) => tool.approval === rule));
  return { approval, selected_by: common("selected_by"), ruled_by: common("ruled_by") };
}
