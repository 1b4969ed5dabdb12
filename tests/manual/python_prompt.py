"""Runs a page's Python blocks in one namespace: `python_prompt.py PIPE`.

Each line of the pipe names a block's file. When the block has run, `FILE.done` holds its
traceback, or nothing.
"""

import ast
import asyncio
import os
import sys
import traceback
from inspect import iscoroutine
from pathlib import Path


def run(block, names, runner):
    try:
        code = compile(block.read_text(), block, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        result = eval(code, names)
        if iscoroutine(result):
            runner.run(result)
    except BaseException:
        return traceback.format_exc()
    return ""


def main(pipe):
    sys.path.insert(0, str(Path.cwd()))
    names = {"__name__": "__main__"}
    runner = asyncio.Runner()
    with os.fdopen(os.open(pipe, os.O_RDWR)) as lines:
        for line in lines:
            block = Path(line.strip())
            block.with_suffix(".part").write_text(run(block, names, runner))
            sys.stdout.flush()
            block.with_suffix(".part").rename(block.with_suffix(".done"))


if __name__ == "__main__":
    main(sys.argv[1])
