"""Follows a page of the manual as a reader would, in an empty folder."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

from tests.manual.pages import Block, blocks, commands
from tests.support.cortex import COMMAND, Cortex
from tests.support.forked import can_fork
from tests.support.processes import Process, clean_environment, eventually, free_port
from tests.support.provider import PROVIDER_KEY, Provider, Say, Script

PYTHON_PROMPT = Path(__file__).with_name("python_prompt.py")
SERVES = re.compile(r"cortex (serve|dev|publish)\b")
NEEDS_A_SHELL = re.compile(r"[$|<>&;*`]")
# The last line keeps the variables and the folder for the next command.
SHELL = """set -aeo pipefail
curl() {{ command curl -sS --noproxy '*' --fail-with-body "$@"; }}
{command}
env -0 > {kept}
"""
SECONDS = 180


class Model(Provider):
    """Stands in for OpenAI. Each request gets the next reply, and then the last one again.

    A reply is a text, a `Say`, or a function of the request's body that gives one.
    """

    def __init__(self, replies):
        super().__init__()
        self.replies = list(replies) or ["Hello."]
        self.requests = []

    def unscripted(self, text):
        return _Replies((), model=self)

    def reply_to(self, body):
        self.requests.append(body)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        if callable(reply):
            reply = reply(body)
        return Say(reply) if isinstance(reply, str) else reply


class _Replies(Script):
    def __init__(self, turns, model):
        super().__init__(turns)
        self.model = model

    def answer(self, body, turn):
        return self.model.reply_to(body)


class Reader(ExitStack):
    """`cortex` is the page's server, once it has started. `env` may be changed between steps.

    `instead` maps a piece of the page's text, such as a placeholder or a remote address, to what
    stands for it here. Port 4000 is always replaced.
    """

    def __init__(self, page, home, model, instead, env):
        super().__init__()
        self.page, self.model, self.cortex = page, model, None
        self.folder, self._scratch = home / "project", home / "scratch"
        self.folder.mkdir()
        self._scratch.mkdir()
        self.port = free_port()
        local = {f"{host}:4000": f"{host}:{self.port}" for host in ("127.0.0.1", "localhost")}
        self.instead = local | {"OPENAI_API_KEY=...": f"OPENAI_API_KEY={PROVIDER_KEY}"} | instead
        usual = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PWD": str(self.folder),
            "TMPDIR": str(self._scratch),
            "CORTEX_PORT": str(self.port),
            "OPENAI_API_KEY": PROVIDER_KEY,
            "OPENAI_BASE_URL": f"{model.url}/v1",
        }
        self.env = clean_environment(**usual | env)
        self.steps = [step for block in blocks(page) for step in _steps_of(block)]
        self._python = None
        self._count = 0

    def follow(self, until=None):
        """Takes the steps before the first that holds the text `until`, or else all that are left.

        A step is a file to save, a Python block or one shell command. Returns what they printed.
        """
        printed = ""
        while self.steps and not (until and until in self.steps[0].code):
            printed += self.next()
        assert self.steps or not until, f"No step holds {until!r}"
        return printed

    def next(self):
        step = self.steps.pop(0)
        code = self._here(step.code)
        if step.file:
            return self.save(step.file, code)
        assert step.language in ("python", "sh"), f"Name this block's file:\n{code}"
        return self.python(code) if step.language == "python" else self.shell(code)

    def take(self, holding):
        """The next step's code, for a test that runs it in a way of its own."""
        code = self._here(self.steps.pop(0).code)
        assert holding in code
        return code

    def save(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return ""

    def python(self, code):
        if not self._python:
            os.mkfifo(self._scratch / "blocks")
            self._python = self._start([sys.executable, PYTHON_PROMPT, self._scratch / "blocks"])
        block = self._new_file("py")
        block.write_text(code)
        before = len(self._python.output)
        (self._scratch / "blocks").write_text(f"{block}\n")
        eventually(block.with_suffix(".done").exists, SECONDS)
        failure = block.with_suffix(".done").read_text()
        assert not failure, f"{failure}\n{self._server_output()}"
        return self._python.output[before:]

    def shell(self, command):
        if SERVES.match(command):
            return self._serve(shlex.split(command, comments=True)[1:])
        if command.startswith("cortex ") and not NEEDS_A_SHELL.search(command):
            return self._cortex(shlex.split(command.replace("\\\n", ""), comments=True)[1:])
        kept = self._new_file("env")
        script = ["bash", "-c", SHELL.format(command=command, kept=kept)]
        options = {"cwd": self.folder, "env": self.env, "stdin": subprocess.DEVNULL}
        done = subprocess.run(script, capture_output=True, text=True, timeout=SECONDS, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}{self._server_output()}"
        self.env = dict(pair.split("=", 1) for pair in kept.read_text().split("\0") if pair)
        self.folder = Path(self.env["PWD"])
        return done.stdout

    def _cortex(self, words):
        process = self._start([*COMMAND, *words])
        assert process.popen.wait(SECONDS) == 0, f"{words}\n{process.output}"
        return process.output

    def _serve(self, words):
        if self.cortex:
            self.cortex.process.stop()
        process = self._start([*COMMAND, *words]).wait_for("listening on")
        server = Cortex(process, self.port, self.folder, self.env.get("CORTEX_API_KEY"))
        self.cortex = self.enter_context(closing(server))
        return process.output

    def _start(self, command):
        options = {"cwd": self.folder, "env": self.env, "forks": can_fork(self.env)}
        return self.enter_context(Process(command, self._new_file("log"), **options))

    def _server_output(self):
        return self.cortex.process.output if self.cortex else ""

    def _new_file(self, suffix):
        self._count += 1
        return self._scratch / f"{self._count}.{suffix}"

    def _here(self, code):
        for text, replacement in self.instead.items():
            code = code.replace(text, str(replacement))
        return code

    def check_that_it_was_followed(self):
        assert self.steps == [], "The test leaves out some of the page's examples."
        assert "Traceback" not in self._server_output(), self._server_output()


def _steps_of(block):
    if block.language != "sh" or block.file:
        return [block]
    return [Block("sh", command, None) for command in commands(block.code)]
