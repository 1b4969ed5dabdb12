"""`cortex chat`: a terminal client that streams, shows an agent's tools, and asks for approvals."""

import json
import sys
from contextlib import suppress
from dataclasses import dataclass, field

from cortex.cli.client import ApiClient
from cortex.cli.offline import printable
from cortex.http_client import explaining_failures
from shared.core.errors import CortexError, InvalidRequest
from shared.core.forms import Form, choices_of, value_of
from shared.core.principal import AGENT_MODEL
from shared.llm.conversation import Json

SHOWN_CHARACTERS = 120


@dataclass
class Chat:
    client: ApiClient
    model: str
    fields: Json  # Of a run.
    history: list[Json] = field(default_factory=list)
    _is_mid_line: bool = False

    def converse(self) -> None:
        """Ctrl-C stops an answer, and Ctrl-D or an empty Ctrl-C leaves."""
        interactive = sys.stdin.isatty()
        if interactive:
            with suppress(ImportError):
                import readline  # noqa: F401  Gives input() its line editing.
            print(f"Talking to {self.model}. Ctrl-C stops an answer; Ctrl-D leaves.")
        while True:
            try:
                text = input("> " if interactive else "")
            except (EOFError, KeyboardInterrupt):
                return
            try:
                if text.strip():
                    self.send(text)
            except KeyboardInterrupt:
                continue
            except CortexError as error:
                if not interactive:
                    raise
                print(error, file=sys.stderr)

    def send(self, text: str) -> None:
        messages = [*self.history, {"role": "user", "content": text}]
        ask = self._ask_agent if self.model == AGENT_MODEL else self._ask_model
        try:
            with explaining_failures(self.client.http):
                answer = ask(messages)
        finally:
            self._end_line()
        self.history = [*messages, {"role": "assistant", "content": answer}]

    def _ask_model(self, messages: list[Json]) -> str:
        answer = ""
        for choice in self.client.choices({"model": self.model, "messages": messages}):
            answer += self._print(choice.get("delta", {}).get("content") or "")
            self._check_whole(choice.get("finish_reason"))
        return answer

    def _ask_agent(self, messages: list[Json]) -> str:
        started = self.client.send("POST", "/v1/runs", self.fields | {"input": messages})
        run = f"/v1/runs/{started['id']}"
        has_text = False
        try:
            for event in self.client.run_events(run):
                has_text |= event["type"] == "text.delta"
                if event["type"] == "run.completed":
                    self._check_whole(event["finish_reason"])
                    if not has_text:  # A session's answer may be checked before it is given.
                        self._print(event["output"] or "")
                    return str(event["output"])
                self._show(run, event)
        except KeyboardInterrupt:
            self.client.http.post(f"{run}/cancel")  # Leaving would not stop it.
            raise
        raise CortexError(f"The connection was lost, but the run goes on. See {run}.")

    def _check_whole(self, finish: str | None) -> None:
        if finish in ("length", "content_filter"):
            raise CortexError(f"The answer was cut short ({finish}).")

    def _show(self, run: str, event: Json) -> None:
        match event:
            case {"type": "text.delta"}:
                self._print(event["text"])
            case {"type": "model.finished"}:
                self._end_line()
            case {"type": "model.restarted"}:
                self._note("The model begins its answer again.")
            case {"type": "tool.started"}:
                self._note(f"{event['tool']} {event['arguments']}"[:SHOWN_CHARACTERS])
            case {"type": "tool.finished"}:
                result = "done" if event["outcome"] == "ok" else event["result"]
                self._note(f"{event['tool']}: {result}"[:SHOWN_CHARACTERS])
            case {"type": "run.warning"} | {"type": "tool.delayed", "child": _}:
                self._note(event["message"])
            case {"type": "tool.progress"}:
                self._note(f"{event['tool']}: {_progress_of(event)}"[:SHOWN_CHARACTERS])
            case {"type": "pending.created"}:
                self._ask_user(run, event["pending"])
            case {"type": "task.started" | "task.finished"}:
                self._note(
                    f"{event['task']}: {event.get('error') or event.get('status', 'started')}"
                )
            case {"type": "run.cancelled"}:
                raise CortexError("The run was cancelled.")
            case {"type": "run.failed"}:
                raise CortexError(event["error"]["message"])

    def _ask_user(self, run: str, pending: Json) -> None:
        match pending:
            case {"kind": "approval"}:
                self._approve(run, pending)
            case {"kind": "question", "schema": _}:
                self._fill_in(run, pending)
            case {"kind": "question"}:
                self._answer(run, pending)

    def _approve(self, run: str, pending: Json) -> None:
        arguments = json.dumps(pending["arguments"], indent=2, ensure_ascii=False)
        if defaults := pending.get("defaults_text"):
            arguments += f"\nBy default: {defaults}"
        about = pending.get("preview") or arguments
        whose = f", for {pending['via'][-1]}," if "via" in pending else ""
        self._note(f"{pending['tool']}{whose} needs approval:\n{about}")
        typed = self._ask(run, pending, "Allow it? y for yes, or else say why not: ")
        reason = "" if typed.lower() in ("y", "yes", "n", "no") else typed
        self._reply(run, pending, {"approved": typed.lower() in ("y", "yes"), "reason": reason})

    def _answer(self, run: str, pending: Json) -> None:
        self._note(
            " ".join([pending["arguments"]["question"], *pending["arguments"].get("options", ())])
        )
        self._reply(run, pending, {"answer": self._ask(run, pending, "Your answer: ") or "no"})

    def _fill_in(self, run: str, pending: Json) -> None:
        form = Form(pending["server"], pending["arguments"]["question"], pending["schema"])
        self._note(f"The tool server '{form.server}' asks: {form.message}")
        prompt = "Answer it? y or n: " if form.fields else "Go ahead? y or n: "
        while self._ask(run, pending, prompt).lower() in ("y", "yes"):
            values = {}
            for name, about in form.fields.items():
                if typed := self._ask(run, pending, printable(_prompt_for(name, about))):
                    values[name] = value_of(about, typed)
            try:
                return self._reply(run, pending, {"answer": form.filled(values)})
            except InvalidRequest as error:
                self._note(error.message)
        return self._reply(run, pending, {"approved": False})

    def _ask(self, run: str, pending: Json, prompt: str) -> str:
        print(prompt, end="", file=sys.stderr, flush=True)
        if not (typed := sys.stdin.readline()):
            raise CortexError(f"\nThe run waits for POST {run}/pending/{pending['id']}.")
        return typed.strip()

    def _reply(self, run: str, pending: Json, body: Json) -> None:
        try:
            self.client.send("POST", f"{run}/pending/{pending['id']}", body)
        except CortexError as error:  # It is an operator's, or someone else was first.
            self._note(error.message)

    def _print(self, text: str) -> str:
        print(printable(text), end="", flush=True)
        self._is_mid_line |= bool(text)
        return text

    def _note(self, text: str) -> None:
        self._end_line()
        print(f"· {printable(text)}", file=sys.stderr, flush=True)

    def _end_line(self) -> None:
        if self._is_mid_line:
            print(flush=True)
        self._is_mid_line = False


def _progress_of(event: Json) -> str:
    count = f"{event['progress']:g}" + (f" of {event['total']:g}" if event["total"] else "")
    return f"{event['message']} ({count})" if event["message"] else count


def _prompt_for(name: str, about: Json) -> str:
    default = f"default {about['default']}" if about.get("default") is not None else None
    hints = filter(None, [about.get("description"), ", ".join(choices_of(about)), default])
    hint = "; ".join(map(str, hints))
    label = about.get("title") or name
    return f"{label} ({hint}): " if hint else f"{label}: "
