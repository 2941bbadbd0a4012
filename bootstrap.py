"""Set up hawkeskit in .venv and run it, with nothing but Python 3.11 or later.

python3 bootstrap.py example            fit the example file
python3 bootstrap.py test [ARGS]        run the tests
python3 bootstrap.py lint               run ruff, mypy and the import linter
python3 bootstrap.py benchmark [ARGS]   time hawkeskit beside its peers
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "example": (".", ["hawkeskit fit examples/orders.csv --type type --unit s"]),
    "test": (".[dev]", ["pytest -n 2"]),
    "lint": (".[dev]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "benchmark": (".[dev]", ["python -m benchmarks"]),
}


def run(program, *arguments):
    if code := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(code)


def main(task="", *arguments):
    if task not in TASKS or sys.version_info < (3, 11):
        sys.exit(__doc__)
    requirement, commands = TASKS[task]
    if not PROGRAMS.exists():
        venv.create(PROGRAMS.parent, with_pip=True)
    print(f"Installing hawkeskit into {PROGRAMS.parent}", file=sys.stderr)
    run("python", "-m", "pip", "install", "--quiet", "--editable", requirement)
    for command in commands:
        run(*command.split(), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
