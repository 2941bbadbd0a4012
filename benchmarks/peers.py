"""Running other libraries, in an environment of their own and under a time limit."""

import os
import pickle
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
# The latest that all of them have builds for.
PYTHON = "python3.12"
REQUIREMENTS = [
    "hawkes-rs==0.1.2",
    "intensify==0.3.3",
    "tick==0.8.0.2",
    "hawkesbook==0.1.0",
    "nemos==0.2.9",
    "hawkes-engine==0.2.0",
    "numpydoc<1.9",
    "six",
]


@cache
def _python():
    home = HERE.parent / ".venv-peers"
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not home.exists():
        print(f"Installing the peers into {home}", file=sys.stderr)
        if shutil.which(PYTHON) is None:
            raise SystemExit(f"The peers have no builds for this Python. Put {PYTHON} on the PATH.")
        subprocess.run([PYTHON, "-m", "venv", home], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS], check=True)
    return python


def call(task, limit, **inputs):
    """Seconds and result of a function in `peer_tasks.py`; or None and why there are none."""
    command = [_python(), "-m", "benchmarks.peer_tasks", task]
    try:
        done = subprocess.run(
            command, input=pickle.dumps(inputs), capture_output=True, timeout=limit, cwd=HERE.parent
        )
    except subprocess.TimeoutExpired:
        return None, f"over {limit:g} s"
    if done.returncode:
        return None, "failed: " + (done.stderr.decode().strip().splitlines() or ["crash"])[-1][:50]
    return pickle.loads(done.stdout)
