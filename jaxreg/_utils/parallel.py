"""Run independent tasks on threads, and show their progress.

XLA runs the many small steps of a solver on one core, so the other cores are best used for folds.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import jax
from threadpoolctl import ThreadpoolController

MAX_WORKERS = 8  # each worker holds the matrices of a fold, and all contend for the GIL
PROGRESS_DELAY_SECONDS = 1.0  # elapsed time before a progress bar appears

_blas_limit_lock = threading.Lock()  # the BLAS thread limit is global, so only one caller sets it


def get_worker_count() -> int:
    """Return the number of threads to use."""
    return min(os.process_cpu_count() or 1, MAX_WORKERS)


@lru_cache(maxsize=1)
def _get_blas_controller(module_count: int) -> ThreadpoolController:
    """Find the BLAS libraries. That takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. Its idle threads busy-wait for longer than many fits take."""
    with ExitStack() as stack:
        if _blas_limit_lock.acquire(blocking=False):
            stack.callback(_blas_limit_lock.release)
            controller = _get_blas_controller(len(sys.modules))
            stack.enter_context(controller.limit(limits=1, user_api="blas"))
        yield


@lru_cache(maxsize=1)
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Return the thread pool of this process. Starting threads takes as long as a small fit."""
    return ThreadPoolExecutor(MAX_WORKERS, "jaxreg")


def parallel_map[T, R](
    function: Callable[[T], R],
    items: Sequence[T],
    use_threads: bool = True,
    oversubscribe: bool = False,
) -> list[R]:
    """Map ``function`` over ``items`` with JAX in float64. Calls may be nested.

    Args:
        function: Called once per item. If calls fail, the error of the lowest index is raised.
        items: The inputs, in the order of the results.
        use_threads: Whether to use other threads besides the caller's.
        oversubscribe: Start one extra thread to offset GIL contention.
    """
    results: list[Any] = [None] * len(items)
    errors: dict[int, Exception] = {}
    pending_indices = deque(range(len(items)))

    def process_items() -> None:
        with jax.enable_x64(True):  # the setting is thread-local
            while not errors:
                try:
                    index = pending_indices.popleft()
                except IndexError:
                    return
                try:
                    results[index] = function(items[index])
                except Exception as error:
                    errors[index] = error

    worker_count = min(get_worker_count(), len(items)) if use_threads else 1
    if oversubscribe and worker_count > 1:
        worker_count += 1
    # The caller is a worker too, and waits only for running tasks, so nesting cannot deadlock.
    futures = [_get_executor(os.getpid()).submit(process_items) for _ in range(worker_count - 1)]
    try:
        process_items()
    finally:
        pending_indices.clear()  # stops the other workers after an interrupt
        for future in futures:
            if not future.cancel():
                future.result()
    if errors:
        raise errors[min(errors)]
    return results


@contextmanager
def show_progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a callback that counts finished fits. On a terminal, a bar appears after a delay."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda fit_count: None
        return
    from rich import console, progress

    bar = progress.Progress(
        "fitting",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
    )
    task = bar.add_task("", total=total)
    timer = threading.Timer(PROGRESS_DELAY_SECONDS, bar.start)
    timer.start()
    try:
        yield lambda fit_count: bar.advance(task, fit_count)
    finally:
        timer.cancel()
        timer.join()
        bar.stop()
