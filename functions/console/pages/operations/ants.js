import { api } from "../../lib/api.js";
import { badge, empty, load, table, time } from "../../lib/parts.js";
import { actions, dangerButton, named } from "./rows.js";

const SOURCES = { manual: "By an operator", gap: "For a missing skill", forged: "Forged" };

export function ants(body, { signal, me }) {
  const stopping = `No agent of the tenant ${me.tenant} is offered this ant again, and its runs are cancelled.`;
  const show = () => ants(body, { signal, me });
  const stop = ({ name }) =>
    dangerButton("Stop", name, stopping, "POST", `/v1/ants/${name}/stop`, show);
  const columns = [
    { title: "Ant", cell: (ant) => named(ant.name, ant.description) },
    { title: "Status", cell: (ant) => badge(ant.status) },
    { title: "Capability", cell: (ant) => ant.capability, wide: true },
    { title: "Hatched", cell: (ant) => SOURCES[ant.source], wide: true },
    { title: "When", cell: (ant) => time(ant.created_at), numeric: true, wide: true },
    actions((ant) => ant.status === "running" && stop(ant)),
  ];
  return load(body, async () => {
    const { data } = await api("/v1/ants", { signal });
    const hint = "An ant is a specialist. Set ant_colony.enabled, then run cortex ants hatch.";
    return data.length ? table("Ants", columns, data) : empty("operations", "No ants yet", hint);
  });
}
