"""Code alone, with no model."""

from cortex import Pathway, PathwayRun


def execute(run: PathwayRun) -> str:
    return run.args["text"].strip().upper()


pathway = Pathway(execute=execute)
