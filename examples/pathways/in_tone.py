"""Choose the prompt at run time."""

from cortex import Pathway, PathwayRun, Prompt


async def execute(run: PathwayRun) -> str:
    # Name a caller's value in the template. In an f-string it would become part of the template.
    rule = "Your tone is {{tone}}." if run.args["tone"] else "Match the user's tone."
    messages = [{"role": "system", "content": rule}, {"role": "user", "content": "{{text}}"}]
    return await run.prompts(Prompt(messages=messages))


pathway = Pathway(input_parameters={"tone": "direct"}, execute=execute)
