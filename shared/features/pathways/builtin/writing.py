"""Pathways that write and rewrite."""

from typing import Any

from shared.features.pathways.builtin.prompts import (
    COUNT,
    NUMBERED,
    REWRITE_CHUNK_TOKENS,
    built_in,
)
from shared.features.pathways.parsing import as_list
from shared.features.pathways.pathway import Pathway
from shared.features.pathways.run import PathwayRun

LENGTH_TOLERANCE = 0.1
MAX_RETRIES = 5
LENGTH = {"type": "integer", "minimum": 0, "description": "In characters. 0 sets no length."}
SAME_LANGUAGE = "Write in the material's own language."


def rewriting(description: str, instruction: str, **settings: Any) -> Pathway:
    return built_in(
        description,
        f"{instruction} Keep its line breaks and markup. Answer with the resulting text alone.",
        input_chunk_size=REWRITE_CHUNK_TOKENS,
        keep_chunk_spacing=True,
        **settings,
    )


async def summarise(run: PathwayRun) -> str:
    target = run.args["targetLength"]
    if not target:
        return await run.prompts(stream=True)
    if len(run.args["text"]) <= target:
        return str(run.args["text"])
    summary = await run.prompts()
    attempts = [summary]
    while abs(len(summary) - target) > target * LENGTH_TOLERANCE:
        if len(attempts) > MAX_RETRIES:
            closest = min(attempts, key=lambda attempt: abs(len(attempt) - target))
            run.warnings.append(f"The closest summary has {len(closest)} characters, not {target}.")
            return closest
        # One that is too short can only grow from the original.
        source = summary if len(summary) > target else run.args["text"]
        summary = await run.prompts(text=source, missed=len(summary))
        attempts.append(summary)
    return summary


async def short_lines(run: PathwayRun) -> list[str]:
    """Models count badly, so lines that are too long are dropped and asked for again."""
    count, limit = run.args["count"], run.args["targetLength"]
    lines: dict[str, None] = {}
    for _ in range(MAX_RETRIES):
        answer = await run.prompts(earlier=list(lines))
        lines |= dict.fromkeys(
            line.strip('"“”*') for line in as_list(answer, commas=False, plain_lines=True)
        )
        fitting = [line for line in lines if not limit or len(line) <= limit]
        if len(fitting) >= count:
            return fitting[:count]
    run.warnings.append(f"Only {len(fitting)} of {count} came within {limit} characters.")
    return fitting


def lines_of(description: str, instruction: str, **parameters: Any) -> Pathway:
    return built_in(
        description,
        f"{instruction}{{{{#if targetLength}}}} Each has at most {{{{targetLength}}}} characters, "
        "about {{ctoW targetLength}} words.{{/if}}{{#if earlier}} Make them shorter than, and "
        f"different from, these: {{{{toJSON earlier}}}}.{{{{/if}}}} {SAME_LANGUAGE} {NUMBERED}",
        short_lines,
        input_parameters={"count": COUNT | {"default": 5}, **parameters},
        list=True,
        use_input_chunking=False,
        temperature=0.8,
    )


PATHWAYS = {
    "summary": built_in(
        "Summarises text. With a `targetLength` in characters, it tries up to five more times "
        "to come within 10% of that.",
        "Summarise the material: its main point first, then what supports it. Add nothing of your "
        f"own. {SAME_LANGUAGE}{{{{#if targetLength}}}} Use {{{{targetLength}}}} characters, about "
        "{{ctoW targetLength}} words.{{/if}}{{#if missed}} An earlier attempt had {{missed}} "
        "characters.{{/if}} Answer with the summary alone.",
        summarise,
        input_parameters={"targetLength": LENGTH | {"default": 0}},
    ),
    "translate": rewriting(
        "Translates text.",
        "Translate the material into {{to}}, whole, with its tone, names and figures intact.",
        input_parameters={"to": "Arabic", "tokenRatio": 0.2},
        temperature=0,
        timeout=400,
    ),
    "grammar": rewriting(
        "Corrects grammar, spelling and punctuation.",
        "Correct the material's grammar, spelling and punctuation. Change nothing that is correct, "
        "and nothing inside a quotation.",
        temperature=0,
    ),
    "spelling": rewriting(
        "Corrects spelling alone.",
        "Correct the misspelt words in the material. Change nothing else, names included.",
        temperature=0,
    ),
    "edit": rewriting(
        "Copy-edits text.",
        "Copy-edit the material: correct its errors, and make unclear or wordy sentences plain. "
        "Keep its facts, its voice and its quotations.",
        temperature=0,
    ),
    "paraphrase": rewriting(
        "Says the same in other words.",
        f"Say what the material says in other words, at about the same length. {SAME_LANGUAGE}",
        temperature=0.8,
    ),
    "complete": built_in(
        "Continues text. It refuses one that does not fit the model.",
        "Continue the material from where it stops, in its own voice and language. Answer with the "
        "continuation alone.",
        use_input_chunking=False,
        temperature=0.8,
    ),
    "headline": lines_of(
        "Suggests headlines of at most `targetLength` characters. The text must fit the model.",
        "Write {{count}} accurate news headlines for the material.{{#if seoOptimized}} Start each "
        "with words that people would search for.{{/if}}",
        targetLength=LENGTH | {"default": 65},
        seoOptimized=False,
    ),
    "subhead": lines_of(
        "Suggests subheads of at most `targetLength` characters. The text must fit the model.",
        "Write {{count}} subheads for the material, each one sentence.{{#if headline}} They go "
        "under "
        "the headline {{toJSON headline}}, and add to it without repeating it.{{/if}}",
        targetLength=LENGTH | {"default": 120},
        headline="",
    ),
    "code_review": built_in(
        "Reviews code or a diff.",
        "Review the code or diff. List its bugs and security faults first, then whatever makes "
        "it hard to change. For each give the place, the consequence and the fix. If you find "
        "nothing, say so.",
    ),
    "release_notes": built_in(
        "Writes release notes from commits or a diff.",
        "Write release notes in Markdown from these changes, for the product's users. Put "
        "breaking changes first, then features, then fixes. Leave out what users cannot notice.",
    ),
}
