"""A background thread for jobs of which only the latest matters. Needs no rclpy."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

ResultT = TypeVar("ResultT")


class LatestJobWorker(Generic[ResultT]):
    """Runs one job at a time. A new job replaces the waiting one, so no backlog forms."""

    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)
        self._running: Future[ResultT] | None = None
        self._waiting: Callable[[], ResultT] | None = None

    @property
    def is_busy(self) -> bool:
        """Whether a job is waiting, or its result has not been taken."""
        return bool(self._running or self._waiting)

    def submit(self, job: Callable[[], ResultT]) -> None:
        if self._running:
            self._waiting = job
        else:
            self._running, self._waiting = self._executor.submit(job), None

    def take_result(self) -> ResultT | None:
        """Return a finished job's result, or raise its exception. Return None if there is none.

        The waiting job starts at the following call, so it sees the effects of this result.
        """
        if self._running and self._running.done():
            finished, self._running = self._running, None
            return finished.result()
        if self._waiting and not self._running:
            self.submit(self._waiting)
        return None
