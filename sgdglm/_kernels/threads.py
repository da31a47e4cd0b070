"""A Python thread pool for kernels that release the GIL.

numba's own threading layers are unsafe under either threads or fork, so none is used.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401  # its BLAS must be loaded before the controller looks
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


class _Local(threading.local):
    busy = False  # whether this thread is running a share of `in_parallel`


class _State:
    """What a forked child must not inherit: it has none of its parent's threads."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(max(1, thread_count() - 1), thread_name_prefix="sgdglm")
        self.local = _Local()
        self.blas_users = 0
        self.blas_limit: Any = None


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    return int(numba.config.NUMBA_NUM_THREADS)


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_state.reset)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its idle threads spin on the cores that ours need."""
    with _state.lock:
        if _state.blas_users == 0:
            _state.blas_limit = _blas().limit(limits=1)
            # threadpoolctl obeys only this thread until it leaves a `with`. Another may end last.
            with _blas().limit():
                pass
        _state.blas_users += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.blas_users -= 1
            if _state.blas_users == 0:
                with _state.blas_limit:  # leaving it restores the threads
                    pass


def shares(count: int, smallest: int = 1) -> list[slice]:
    """range(count) cut evenly, a slice a thread, but none shorter than `smallest`."""
    if count < 2 * smallest or _state.local.busy:
        return [slice(0, count)]
    parts = min(thread_count(), count // smallest)
    return [slice(*ends) for ends in pairwise(count * k // parts for k in range(parts + 1))]


def submit(pool: ThreadPoolExecutor, task: Callable[[], R]) -> Future[R]:
    """Start the task on the pool, or do it here if Python is shutting down.

    Pools take no work once the main thread has ended, though other threads and `atexit` still run.
    """
    try:
        return pool.submit(task)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    done: Future[R] = Future()
    try:
        done.set_result(task())
    except Exception as error:
        done.set_exception(error)
    return done


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """[function(item) for item in items], with a thread each. Size the items with `shares`."""
    if len(items) == 1:
        return [function(items[0])]

    def run(item: T) -> R:
        _state.local.busy = True
        try:
            return function(item)
        finally:
            _state.local.busy = False

    with serial_blas():
        futures = [submit(_state.pool, partial(run, item)) for item in items[1:]]
        try:
            first = run(items[0])
        finally:
            wait(futures)  # they read memory that the caller is about to free
        return [first, *(future.result() for future in futures)]
