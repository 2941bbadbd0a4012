"""Long work: threads and the progress bar."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numba
lazy from threadpoolctl import threadpool_limits
lazy from tqdm import tqdm

from hawkeskit.arrays import whole
from hawkeskit.first_use import watching_the_compiler

_POOL_NAME = "hawkeskit"
_QUIET_SECONDS = 1.0
_WORTH_A_THREAD_NS = 5e5


@dataclass
class _Job:
    given_threads: int | None
    show: bool
    began: float = field(default_factory=time.monotonic)
    stage: str = ""
    bar: Any = None

    @property
    def threads(self) -> int:
        return self.given_threads or numba.config.NUMBA_NUM_THREADS

    def report(self, done: int, total: int) -> None:
        if not self.show or time.monotonic() - self.began < _QUIET_SECONDS:
            return
        if self.bar is None:
            layout = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}"
            self.bar = tqdm(desc=self.stage, total=1, leave=False, miniters=0, bar_format=layout)
        self.bar.desc = self.stage
        self.bar.update(done / total - self.bar.n)


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


@contextmanager
def job(threads: int | None = None, progress: bool | None = None) -> Iterator[None]:
    """Settings for the work inside the block. A job within a job shares the outer one's."""
    if _job.get() is not None:
        yield
        return
    count = None if threads is None else whole("threads", threads)
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    current = _Job(count, watched if progress is None else progress)
    token = _job.set(current)
    try:
        with watching_the_compiler(current.threads):
            yield
    finally:
        _job.reset(token)
        if current.bar is not None:
            current.bar.close()


def announce(stage: str | None, done: float = 0.0) -> None:
    """Name what is being done, or go on with it, for the progress bar."""
    if (current := _job.get()) is not None:
        current.stage = stage or current.stage
        current.report(int(1000 * min(done, 1.0)), 1000)


def job_threads() -> int | None:
    """Those that the running job was given, if any."""
    current = _job.get()
    return None if current is None else current.given_threads


@contextmanager
def quietly() -> Iterator[None]:
    """For a step of longer work, whose own progress would only flicker."""
    current = _job.get()
    token = _job.set(current and _Job(current.given_threads, show=False))
    try:
        yield
    finally:
        _job.reset(token)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    # Keyed by process, since a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(threads, thread_name_prefix=_POOL_NAME)


def in_order[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], cost_ns: float = float("inf")
) -> Iterator[Result]:
    """Map over threads and yield in order, so that sums repeat bit for bit.

    Few results wait at a time, which bounds memory. The caller's thread only waits, so
    Ctrl-C reaches it at once. `cost_ns` is a rough total: small work stays on this thread.
    """
    current = _job.get()
    # A task that waited for others on its own pool could wait for ever.
    nested = threading.current_thread().name.startswith(_POOL_NAME)
    if current is None or nested or cost_ns < _WORTH_A_THREAD_NS or len(tasks) == 1:
        yield from map(function, tasks)
        return
    pool = _pool(current.threads, os.getpid())
    ahead = 2 * current.threads
    waiting: deque[Future[Result]] = deque(pool.submit(function, task) for task in tasks[:ahead])
    try:
        for done in range(len(tasks)):
            result = waiting.popleft().result()
            if done + ahead < len(tasks):
                waiting.append(pool.submit(function, tasks[done + ahead]))
            current.report(done + 1, len(tasks))
            yield result
    finally:
        for future in waiting:
            future.cancel()


def with_one_blas_thread() -> AbstractContextManager[Any]:
    """For small matrices beside our own threads, against which those of BLAS would spin."""
    return threadpool_limits(1, "blas")
