"""Result data and warnings."""

from cortex import Pathway, PathwayRun


def execute(run: PathwayRun) -> str:
    words = run.args["text"].split()
    run.result_data["wordCount"] = len(words)
    if not words:
        run.warnings.append("There were no words to count.")
    return " ".join(words)


pathway = Pathway(execute=execute)
