"""Parallel map in the current process, on local processes or on a Dask cluster."""

import logging
import logging.handlers
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from traj_predictor.core.errors import InputError, SetupError
from traj_predictor.core.imports import import_optional
from traj_predictor.core.settings import Settings, setting

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_TIMEOUT = 10
_WORKER_POLL_INTERVAL = 5.0
_NO_WORKER_TIMEOUT = 600.0
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_WORKER_DIED_MESSAGE = (
    "the worker process died more than once on this item; it may have run out of memory"
)


@dataclass(frozen=True)
class ParallelSettings(Settings):
    jobs: int = setting(1, "Worker processes. 0 starts one per core.", minimum=0, maximum=1024)
    scheduler: str = setting("", "Address of a Dask scheduler whose cluster runs the jobs.")

    def is_in_process(self, item_count: int) -> bool:
        """Return whether `item_count` items are processed in the current process."""
        return not item_count or (not self.scheduler and (self.jobs == 1 or item_count == 1))


class Failure(NamedTuple):
    """Placeholder for the result of an item that could not be processed."""

    reason: str


class _WorkerResult(NamedTuple):
    result: Any
    warnings: Sequence[tuple[str, str]] = ()
    """(logger name, message) pairs."""


def try_map_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], settings: ParallelSettings
) -> Iterator[Result | Failure]:
    """Yield `function(item)` in input order, or a `Failure` on `InputError` or `OSError`.

    Items are retried if a worker dies, so `function` must be idempotent.
    """
    if settings.is_in_process(len(items)):
        yield from (_try_call(function, item) for item in items)
        return
    map_items = _map_on_cluster if settings.scheduler else _map_on_processes
    for result, warnings in map_items(partial(_try_call_in_worker, function), items, settings):
        for logger, text in warnings:
            logging.getLogger(logger).warning("%s", text)
        yield result


def map_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], settings: ParallelSettings
) -> Iterator[Result]:
    """Like `try_map_parallel`, but raise `InputError` at the first failure."""
    for result in try_map_parallel(function, items, settings):
        if isinstance(result, Failure):
            raise InputError(result.reason)
        yield result


def _try_call(function: Callable[[Item], Result], item: Item) -> Result | Failure:
    try:
        return function(item)
    except (InputError, OSError) as error:
        return Failure(str(error))


def _try_call_in_worker(function: Callable[[Item], Result], item: Item) -> _WorkerResult:
    """Return logged warnings with the result, because a worker's output is not displayed."""
    logger, handler = (
        logging.getLogger("traj_predictor"),
        logging.handlers.BufferingHandler(sys.maxsize),
    )
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        result = _try_call(function, item)
    finally:
        logger.removeHandler(handler)
    return _WorkerResult(result, [(record.name, record.getMessage()) for record in handler.buffer])


def _map_on_processes(
    function: Callable[[Item], _WorkerResult], items: Sequence[Item], settings: ParallelSettings
) -> Iterator[_WorkerResult]:
    import loky  # Lazy: nodes import `core`, and loky is optional on robots.

    thread_environment = {name: os.environ.get(name, "1") for name in _THREAD_VARIABLES}
    worker_count = min(settings.jobs or loky.cpu_count(), len(items))
    completed_count, is_isolated = 0, False
    while completed_count < len(items):
        pool = loky.ProcessPoolExecutor(1 if is_isolated else worker_count, env=thread_environment)
        try:
            for worker_result in pool.map(
                function,
                items[completed_count : completed_count + 1]
                if is_isolated
                else items[completed_count:],
            ):
                completed_count += 1
                yield worker_result
            is_isolated = False
        except loky.BrokenProcessPool:
            # A dead worker breaks the whole pool, so only an isolated item is marked as failed.
            if is_isolated:
                completed_count += 1
                yield _WorkerResult(Failure(_WORKER_DIED_MESSAGE))
            is_isolated = not is_isolated
        finally:
            pool.shutdown(kill_workers=True)


def _map_on_cluster(
    function: Callable[[Item], _WorkerResult], items: Sequence[Item], settings: ParallelSettings
) -> Iterator[_WorkerResult]:
    dask = import_optional("--scheduler", "distributed", extra="dask")
    address = settings.scheduler
    try:
        client = dask.Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SetupError(f"no Dask scheduler answers at {address}: {error}") from None
    try:
        if not client.nthreads():
            logging.getLogger(__name__).warning("%s has no workers yet; waiting", address)
            client.wait_for_workers(1)
        wait_for_error = partial(_wait_for_error, client, address, dask.TimeoutError)
        # Send the function and its models once, as a task: unlike scattered data, a task survives a
        # worker's death.
        function_future = client.submit(lambda: function, pure=False)
        submit = partial(client.submit, lambda run, item: run(item), function_future, pure=False)
        futures = [submit(item, priority=-index) for index, item in enumerate(items)]
        for index, item in enumerate(items):
            future = futures[index]
            if isinstance(wait_for_error(future), dask.KilledWorker):
                # Dask fails every task queued on a dead worker, so retry each in isolation.
                for other in futures[index:]:
                    wait_for_error(other)
                future = submit(item)
            worker_died = isinstance(wait_for_error(future), dask.KilledWorker)
            yield _WorkerResult(Failure(_WORKER_DIED_MESSAGE)) if worker_died else future.result()
            future.release()
    except dask.CancelledError as error:
        raise SetupError(f"the cluster at {address} cancelled the job: {error}") from None
    finally:
        client.close()


def _wait_for_error(
    client: Any, address: str, timeout_error: type[Exception], future: Any
) -> BaseException | None:
    """Return `future.exception()`, which would block forever once the cluster has no workers."""
    last_worker_time, had_workers = time.monotonic(), True
    while True:
        with suppress(timeout_error):
            error: BaseException | None = future.exception(timeout=_WORKER_POLL_INTERVAL)
            return error
        has_workers = bool(client.nthreads())
        if has_workers:
            last_worker_time = time.monotonic()
        elif time.monotonic() - last_worker_time > _NO_WORKER_TIMEOUT:
            raise SetupError(
                f"the cluster at {address} has had no workers for {_NO_WORKER_TIMEOUT:g} s"
            )
        elif had_workers:
            logging.getLogger(__name__).warning("%s has lost all its workers; waiting", address)
        had_workers = has_workers
