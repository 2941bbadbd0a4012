"""Time hawkeskit beside its peers, and print Markdown tables."""

import argparse
import os
import platform
import subprocess
import sys
from importlib import import_module

DEFAULT = [
    "fit",
    "scale",
    "parts",
    "lowrank",
    "simulate",
    "explorer",
    "answers",
    "live",
    "commands",
    "first_use",
]
SUITES = [
    *DEFAULT,
    "populations",
    "shapes",
    "space",
    "beyond",
    "corners",
    "sweep",
    "calibrate",
    "claims",
    "gpu",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument(
        "--limit",
        type=float,
        default=60,
        help="seconds that a peer, or a step of the sweep, may take",
    )
    parser.add_argument(
        "--only",
        default="",
        help="a pattern for the cases of sweep or corners, or the tables of claims or space",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}")
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    subprocess.run([sys.executable, "-m", "hawkeskit", "compile"], check=True)
    for suite in arguments.suites or DEFAULT:
        module = import_module(f"benchmarks.{suite}")
        print(f"\n## {module.__doc__}\n")
        selects = suite in ("sweep", "corners", "claims", "space")
        module.run(arguments.limit, *[arguments.only] * selects)


if __name__ == "__main__":
    main()
