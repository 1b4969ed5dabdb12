// The pages, in the sidebar's order, and the roles that get each.

const BACKENDS = ["operator", "service"];
const CALLERS = [...BACKENDS, "user"];
const EVERYONE = [...CALLERS, "approver"];
const PAGES = [
  { name: "chat", title: "Chat", roles: CALLERS },
  { name: "approvals", title: "Approvals", roles: EVERYONE },
  { name: "runs", title: "Runs", roles: EVERYONE },
  { name: "agents", title: "Agents", roles: BACKENDS, group: "Build" },
  { name: "knowledge", title: "Knowledge", roles: CALLERS, group: "Build" },
  { name: "memory", title: "Memory", roles: CALLERS, group: "Build" },
  { name: "evaluations", title: "Evaluations", roles: BACKENDS, group: "Build" },
  { name: "requests", title: "Requests", roles: ["operator"], group: "Operate" },
  { name: "operations", title: "Operations", roles: ["operator"], group: "Operate" },
];

/** The first is where they land. A user has too few to need groups. */
export function pagesFor(role) {
  const pages = PAGES.filter(({ roles }) => roles.includes(role));
  return BACKENDS.includes(role) ? pages : pages.map((page) => ({ ...page, group: undefined }));
}
