"""Pathways that say what a text is about. Each reads all of it, and merges its chunks' answers."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from shared.features.pathways.builtin.prompts import COUNT, NUMBERED, built_in, instructed, required
from shared.features.pathways.parsing import as_list
from shared.features.pathways.pathway import Pathway, PathwayError
from shared.features.pathways.run import PathwayRun

NOTHING = "NONE"
OR_NOTHING = f"If there are none, answer {NOTHING}."
APART = "\n\x1e\n"  # Between chunks' answers. No model writes it.


def _bare(item: str) -> str:
    return item.strip().rstrip(".").strip('*"“”')


def _candidates(listed: str) -> dict[str, str]:
    return {
        _bare(name).casefold(): name.strip() for name in re.split(r"[,\n]", listed) if name.strip()
    }


async def _items(run: PathwayRun) -> list[str]:
    """Those that most chunks name come first."""
    answers = (await run.prompts()).split(APART)
    items = [_bare(item) for answer in answers for item in as_list(answer, plain_lines=True)]
    spelt = {item.casefold(): item for item in reversed(items) if item != NOTHING}
    ranked = Counter(item.casefold() for item in items).most_common()
    return [spelt[key] for key, _ in ranked if key in spelt]


def choosing(among: str) -> Callable[[PathwayRun], Awaitable[list[str]]]:
    async def choose(run: PathwayRun) -> list[str]:
        items = await _items(run)
        if candidates := _candidates(run.args[among]):
            items = [candidates[key] for key in map(str.casefold, items) if key in candidates]
        return items[: run.args["count"]]

    return choose


def labelling(description: str, kind: str, among: str, **parameters: Any) -> Pathway:
    only = "{{#if AMONG}} Choose only from these, spelt as they are here: {{AMONG}}.{{/if}}"
    return judging(
        description,
        f"Name up to {{{{count}}}} {kind} that fit the material, the best first."
        f"{only.replace('AMONG', among)} {NUMBERED} {OR_NOTHING}",
        choosing(among),
        input_parameters={"count": COUNT | {"default": 5}, among: "", **parameters},
        list=True,
    )


async def quotes(run: PathwayRun) -> list[str]:
    """Only words that are really in the text."""

    def letters(text: str) -> str:
        return re.sub(r"\W+", "", text).casefold()

    text = letters(run.args["text"])
    answers = (await run.prompts()).split(APART)
    items = (
        item.strip('"“”')
        for answer in answers
        for item in as_list(answer, commas=False, plain_lines=True)
    )
    return [q for q in dict.fromkeys(items) if q != NOTHING and letters(q) and letters(q) in text]


async def entities(run: PathwayRun) -> Any:
    found = await run.call(ENTITIES_BY_CHUNK, text=run.args["text"], count=run.args["count"])
    by_name = {entity["name"].casefold(): entity for entity in found}
    return list(by_name.values())[: run.args["count"]]


async def judged(run: PathwayRun) -> str:
    """One answer for the whole text: if it took several chunks, theirs are merged."""
    answers = (await run.prompts()).split(APART)
    if len(answers) == 1:
        return answers[0]
    task = run.pathway.prompt[0].context
    merging = (
        "The material holds one answer for each part of a long text. Merge them into the one "
        f"answer for all of it. The task was: {task}"
    )
    return await run.prompts(instructed(merging, "{{answers}}"), answers="\n\n".join(answers))


async def categorize(run: PathwayRun) -> str:
    candidates = _candidates(required(run, "categories"))
    choice = _bare(await judged(run)).casefold()
    # A category may be listed with its meaning, as in "Sport: games and athletes".
    named = {
        key.partition(":")[0].strip(): name.partition(":")[0].strip()
        for key, name in candidates.items()
    }
    category = candidates.get(choice) or named.get(choice.partition(":")[0].strip())
    if not category:
        raise PathwayError(
            f"The model chose '{choice[:100]}', which is not a category.", status=502
        )
    return category


async def language(run: PathwayRun) -> str:
    code = _bare(await run.prompts()).lower()
    if not re.fullmatch("[a-z]{2,3}", code):
        run.warnings.append("The model's answer is not a language code.")
    return code


def judging(description: str, instruction: str, execute: Any = judged, **settings: Any) -> Pathway:
    return built_in(
        description, instruction, execute, join_chunks_with=APART, temperature=0, **settings
    )


ENTITIES_BY_CHUNK = built_in(
    "",
    "Find the {{count}} most important people, organisations and places in the material. Write "
    f"each as its name, a colon, and a short definition without colons. {NUMBERED}",
    list=True,
    format="name definition",
    temperature=0,
)

PATHWAYS = {
    "sentiment": judging(
        "Says how a text feels.",
        "Say whether the material is positive, negative, mixed or neutral. Give that word first, "
        "then one sentence on what shows it.",
    ),
    "language": built_in(
        "Gives the ISO 639-1 code of a text's language, from as much of its start as fits.",
        "Which language is the material written in? Answer with its two-letter ISO 639-1 code "
        "alone.",
        language,
        use_input_chunking=False,
        truncate_from_front=True,
        temperature=0,
    ),
    "bias": judging(
        "Says whether a text is one-sided.",
        "Judge whether the material is objective. Give your verdict first, then quote each "
        "loaded word or unsupported claim, and name any view that is missing.",
    ),
    "categorize": judging(
        "Puts a text in one of `categories`, which are separated by commas, or fails.",
        "Choose the one category that fits the material best, from: {{categories}}. Answer with "
        "the category alone, spelt as it is here.",
        categorize,
        input_parameters={"categories": ""},
    ),
    "highlights": judging(
        "Lists a text's main points.",
        "Give the {{count}} most important points of the material, each a short sentence that "
        "stands alone, on a line that starts with a dash. Answer with those lines alone.",
        input_parameters={"count": COUNT | {"default": 4}},
    ),
    "timeline": judging(
        "Lists a text's events in order, one to a line. `date` is when it was written.",
        "List the material's events from earliest to latest, one to a line, as the date, a colon "
        "and what happened. Invent no date.{{#if date}} It was written on {{date}}: count words "
        "such as 'yesterday' from then.{{/if}}",
        input_parameters={"date": ""},
    ),
    "keywords": judging(
        "Lists a text's keywords.",
        f"List the words and phrases by which people would search for the material. {NUMBERED}",
        _items,
        list=True,
    ),
    "tags": labelling("Tags a text, from `tags` if given.", "short tags", "tags"),
    "topics": labelling("Names a text's topics, from `topics` if given.", "topics", "topics"),
    "taxonomy": labelling(
        "Classifies a text, from `taxonomyItems` if given.",
        "labels of the kind '{{taxonomyType}}'",
        "taxonomyItems",
        taxonomyType="topic",
    ),
    "entities": built_in(
        "Names and defines who and what a text is about.",
        "",
        entities,
        input_parameters={"count": COUNT | {"default": 5}},
        list=True,
        format="name definition",
    ),
    "quotes": judging(
        "Lists the direct quotations in a text, and only those that are really in it.",
        "Copy out each direct quotation in the material, word for word, without its speaker. "
        f"{NUMBERED} {OR_NOTHING}",
        quotes,
        list=True,
    ),
}
