"""Prepare the input, then run the prompt."""

from cortex import Pathway, PathwayRun


async def execute(run: PathwayRun) -> str:
    lines = [line for line in run.args["diff"].splitlines() if "package-lock.json" not in line]
    return await run.prompts(changes="\n".join(lines), stream=True)


pathway = Pathway(
    prompt="Tell users in two sentences what these changes do for them:\n\n{{changes}}",
    input_parameters={"diff": ""},
    use_input_chunking=False,
    execute=execute,
)
