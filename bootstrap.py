"""Set up hawkeskit in .venv and run it, with nothing but Python 3.15 or later.

python3 bootstrap.py example            fit the example file
python3 bootstrap.py test [ARGS]        run the tests
python3 bootstrap.py oldest [ARGS]      run them with the oldest libraries and narrowest vectors
python3 bootstrap.py lint               run ruff, mypy and the import linter
python3 bootstrap.py benchmark [ARGS]   time hawkeskit beside its peers
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TASKS = {
    "example": (".", ["hawkeskit fit examples/orders.csv --type type --unit s"]),
    "test": (".[dev]", ["pytest -n 2"]),
    "oldest": (".[dev]", ["pytest -n 2"]),
    "lint": (".[dev]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "benchmark": (".[dev]", ["python -m benchmarks"]),
}


def oldest_libraries():
    """Each library, at the least version that the project declares."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["jax"], *extras["dask"]]
    return [requirement.replace(">=", "==") for requirement in declared]


def main(task="", *arguments):
    if task not in TASKS or sys.version_info < (3, 15):
        sys.exit(__doc__)
    requirement, commands = TASKS[task]
    folder, pins = ROOT / ".venv", []
    if task == "oldest":
        folder, pins = ROOT / ".venv-oldest", oldest_libraries()
        os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(folder / "compiled"))
    programs = folder / ("Scripts" if os.name == "nt" else "bin")

    def run(program, *words):
        if code := subprocess.call([programs / program, *words], cwd=ROOT):
            sys.exit(code)

    if not programs.exists():
        venv.create(folder, with_pip=True)
    print(f"Installing hawkeskit into {folder}", file=sys.stderr)
    run("python", "-m", "pip", "install", "--quiet", "--editable", requirement, *pins)
    for command in commands:
        run(*command.split(), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
