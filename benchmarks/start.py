"""What importing the Function app costs, against the packages that any such app imports.

Each figure is a median of nine. The rest of Cortex is imported by the first invocation. The target
is at most twice the time of those packages.
"""

import subprocess
import sys
from statistics import median

IMPORTS = {"Functions, Durable, FastAPI": "azure.functions, azure.durable_functions, fastapi"}
IMPORTS |= {"function_app": "function_app"}
TIMED = "import time; began = time.perf_counter(); import {}; print(time.perf_counter() - began)"
RUNS = 9


def seconds_for(modules: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", TIMED.format(modules)]))


def main() -> None:
    runs = [[seconds_for(modules) for modules in IMPORTS.values()] for _ in range(RUNS)]
    times = [median(column) for column in zip(*runs, strict=True)]
    print("Import in a new process (target: at most 2x)")
    for name, seconds in zip(IMPORTS, times, strict=True):
        print(f"  {name:<30}{seconds:.2f} s  {seconds / times[0]:.2f}x")


if __name__ == "__main__":
    main()
