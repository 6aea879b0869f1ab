"""Prepares maps for a pipeline on another thread. Needs no rclpy."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from traj_predictor.core.errors import InputError, format_error
from traj_predictor.core.grid import Grid
from traj_predictor.pipeline import Pipeline
from traj_predictor.ros.plumbing.worker import LatestJobWorker
from traj_predictor.site.walls import warm_up_walls


class _PreparedMap(NamedTuple):
    occupancy: Grid
    pipeline: Pipeline
    apply: Callable[[], None]


class MapLoader:
    """Keeps the previous map in effect until a new one is valid and fully prepared.

    Attributes:
        problem: Why the last map was ignored, or an empty string.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        warm_up_walls()
        self.problem = ""
        self._pipeline = pipeline
        self._worker = LatestJobWorker[_PreparedMap]("map")
        self._occupancy: Grid | None = None
        self._needs_reload = False

    @property
    def is_loading(self) -> bool:
        return self._worker.is_busy

    def submit(self, read_map: Callable[[], Grid]) -> None:
        """Call `read_map` on the worker thread, and prepare its result."""

        def prepare_map() -> _PreparedMap:
            occupancy, pipeline = read_map(), self._pipeline
            return _PreparedMap(occupancy, pipeline, pipeline.prepare_map(occupancy))

        self._worker.submit(prepare_map)

    def set_pipeline(self, pipeline: Pipeline) -> None:
        """Give `pipeline` the current walls at once, and the rest of the map when it is ready."""
        pipeline.forecaster.walls = self._pipeline.forecaster.walls
        self._pipeline, self._needs_reload = pipeline, True
        self.apply_prepared_map()

    def apply_prepared_map(self) -> None:
        """Swap in a map if one is ready. Never blocks. Call it on the pipeline's thread."""
        try:
            prepared = self._worker.take_result()
        except Exception as error:  # noqa: BLE001 - no map may stop the forecasts.
            prepared, self.problem = None, f"ignoring a map: {format_error(error)}"
        if prepared:
            self._occupancy, self.problem = prepared.occupancy, ""
            self._needs_reload = prepared.pipeline is not self._pipeline
            if not self._needs_reload:
                with contextlib.suppress(InputError):  # `MemorySession.map_problem` reports it.
                    prepared.apply()
        if self._needs_reload and not self.is_loading and (occupancy := self._occupancy):
            self._needs_reload = False
            self.submit(lambda: occupancy)
