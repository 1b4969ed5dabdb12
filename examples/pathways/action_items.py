"""Build on another pathway."""

from cortex import Pathway, PathwayRun


async def execute(run: PathwayRun) -> str:
    return await run.prompts(summary=await run.call("summary", text=run.args["text"]))


pathway = Pathway(
    prompt="Who has to do what? Answer with a numbered list.\n\n{{summary}}",
    list=True,
    execute=execute,
    effect="read",  # Safe to run again, so an async request survives a crash.
)
