"""One file per workflow: a deterministic generator and its activities. Both hosts run these."""

from orchestrators import agent, epochs, pathway
from orchestrators.epochs import Activity, Orchestrator

ORCHESTRATORS: list[Orchestrator] = [agent.agent, pathway.pathway]
ACTIVITIES: list[Activity] = [
    epochs.next_epoch,
    agent.ask_model,
    agent.call_tool,
    pathway.advance_pathway,
    pathway.answer_call,
]
