"""Pathways that talk."""

import orjson

from shared.features.pathways.builtin.prompts import built_in, required
from shared.features.pathways.prompt import read_history
from shared.features.pathways.run import PathwayRun

HISTORY = [{"role": "", "content": []}]
TURNS = 12
KEPT_BYTES = 800_000  # A context's variable is one stored document.
TITLE_CHARACTERS = 4000


async def chat(run: PathwayRun) -> str:
    turns = [*run.context.get("chatTurns", []), {"role": "user", "content": required(run, "text")}]
    answer = await run.prompts(stream=True, turns=turns)
    turns.append({"role": "assistant", "content": answer})
    kept = turns[-2 * TURNS :]
    while len(orjson.dumps(kept)) > KEPT_BYTES:
        del kept[:2]
    if len(kept) < len(turns):
        run.warnings.append(f"Only the last {len(kept) // 2} turns are remembered from now on.")
    run.context["chatTurns"] = kept
    return answer


async def chat_title(run: PathwayRun) -> str:
    history = read_history(run.args["chatHistory"], "chatHistory")
    transcript = "\n".join([*(m.text for m in history if m.role != "system"), run.args["text"]])
    return (await run.prompts(text=transcript.strip()[-TITLE_CHARACTERS:])).strip().strip('"“”')


PATHWAYS = {
    "chat": built_in(
        f"Chats, and remembers the last {TURNS} turns of each `contextId`.",
        {
            "context": "You are a helpful assistant.{{#if chatContext}} {{chatContext}}{{/if}}",
            "messages": ["{{turns}}"],
        },
        chat,
        input_parameters={"chatContext": ""},
        allow_cuts=["history"],  # Its caller cannot shorten what it remembers.
        use_input_chunking=False,
        temperature=0.7,
    ),
    "chat_title": built_in(
        "Names a conversation.",
        "Give this conversation a title of at most five words, in its own language."
        "{{#if title}} Its title is now {{toJSON title}}: keep that if it still fits.{{/if}} "
        "Answer with the title alone.",
        chat_title,
        input_parameters={"chatHistory": HISTORY, "title": "", "model": None},
        use_input_chunking=False,
        temperature=0,
    ),
    "vision": built_in(
        "Answers about the images in a conversation.",
        {
            "context": "Answer from what the images show. Say so when something cannot be seen.",
            "messages": ["{{chatHistory}}", {"role": "user", "content": "{{text}}"}],
        },
        input_parameters={"chatHistory": HISTORY, "model": None},
        use_input_chunking=False,
        timeout=600,
    ),
}
