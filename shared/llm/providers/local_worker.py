"""The child process that holds a local model, because loading one blocks the interpreter.

It runs as a script and imports nothing of Cortex. It reads one JSON job a line, answers with
lines that carry the job's id, and exits when its input closes, so it never outlives its parent.
"""

import json
import os
import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
WEIGHT_FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


def fetch(model: str) -> str:
    if (folder := Path(model).expanduser()).is_dir():
        return str(folder)
    if model.startswith((".", "/", "~")) or model.count("/") > 1:
        raise FileNotFoundError(f"there is no folder {model}")
    from huggingface_hub import snapshot_download

    files: Json = {"allow_patterns": WEIGHT_FILES, "ignore_patterns": ["*/*"]}
    try:
        # A whole copy needs no network, and no progress bar.
        cached = Path(snapshot_download(model, local_files_only=True, **files))
        if all(
            (cached / name).exists()
            for name in ("config.json", "tokenizer.json", "model.safetensors")
        ):
            return str(cached)
    except OSError:
        pass
    return str(snapshot_download(model, **files))


def generate(runner: Any, job: Json) -> Iterator[Json]:
    from mistralrs import ChatCompletionRequest

    request = ChatCompletionRequest(model="default", stream=True, **job)
    for chunk in runner.send_chat_completion_request(request):
        choice = chunk.choices[0]
        if choice.delta.content:
            yield {"text": choice.delta.content}
        if choice.finish_reason:
            usage = [chunk.usage.prompt_tokens, chunk.usage.completion_tokens]
            yield {"finish": choice.finish_reason, "usage": usage}
            return
    yield {"error": "it stopped without finishing", "refused": False}


def listen(jobs: queue.SimpleQueue[Json], wanted: set[int]) -> None:
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "job" in message:
            wanted.add(message["id"])
            jobs.put(message)
        else:
            wanted.discard(message["id"])
    os._exit(0)


def main(model: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The engine prints its own log there.
    jobs: queue.SimpleQueue[Json] = queue.SimpleQueue()
    wanted: set[int] = set()
    threading.Thread(target=listen, args=(jobs, wanted), daemon=True).start()
    try:
        from mistralrs import Runner, Which

        which: Any = Which.Plain(model_id=fetch(model))
        runner = Runner(which=which, token_source="none")
    except Exception as error:
        print(json.dumps({"failed": str(error).strip().partition("\n")[0]}), file=replies)
        os._exit(1)
    print(json.dumps({"ready": True}), file=replies)
    while message := jobs.get():
        tag = {"id": message["id"]}
        try:
            for reply in generate(runner, message["job"]) if message["id"] in wanted else ():
                if message["id"] not in wanted:
                    break
                print(json.dumps(tag | reply), file=replies)
        except Exception as error:
            refusal = {"error": str(error), "refused": isinstance(error, ValueError)}
            print(json.dumps(tag | refusal), file=replies)
        wanted.discard(message["id"])


if __name__ == "__main__":
    main(sys.argv[1])
