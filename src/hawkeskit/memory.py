"""How much memory this process may take, for refusing what cannot fit before it is allocated."""

from contextlib import suppress
from pathlib import Path

lazy import psutil

from hawkeskit.errors import InputError

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Less than this is not worth the time that it takes to look the limits up.
_TRIFLE = 1e8


def memory_bytes() -> int:
    """The least of the machine's memory, the container's, and what the process's limits leave."""

    limits = [psutil.virtual_memory().total, *_group_limits()]
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(max(limit - taken, 0))
    return int(min(limits))


def require_memory(needed: float, what: str, remedy: str) -> None:
    if needed > _TRIFLE and needed > (limit := memory_bytes()):
        raise InputError(
            f"{what} would take about {needed / 1e9:,.1f} GB of memory, "
            f"and there are {limit / 1e9:,.1f} GB. {remedy}"
        )


def _group_limits() -> list[int]:
    """Those of this process's control groups and of the groups above them."""
    limits = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # no such limit, or "max"
                limits.append(int((_GROUPS / controllers / folder / name).read_text()))
    return limits
