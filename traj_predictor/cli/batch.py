"""Batch processing of recordings that continues after individual failures."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from traj_predictor.cli.output import escape_controls
from traj_predictor.core.errors import InputError
from traj_predictor.core.parallel import Failure, ParallelSettings, try_map_parallel
from traj_predictor.core.progress import ProgressCallback, make_subtask_callback, show_progress_bar
from traj_predictor.io.recordings import find_recordings

Result = TypeVar("Result")
RecordingTask = Callable[[str, Path, ProgressCallback], Result]
"""Called with a recording's name, its absolute path and a progress callback."""

EXIT_PARTIAL_FAILURE = 3


class RecordingBatch:
    """The recordings found in the given files and directories."""

    def __init__(self, paths: Iterable[Path], settings: ParallelSettings) -> None:
        self.paths, self._settings = find_recordings(paths), settings
        self.failures: dict[str, str] = {}

    def map_recordings(self, title: str, task: RecordingTask[Result]) -> Iterator[Result]:
        """Yield the result of `task` for each recording, in input order.

        Failed recordings are added to `failures`. Raises `InputError` if all of them fail.
        """
        items, completed_count = [(str(path), path.absolute()) for path in self.paths], 0
        reasons: list[str] = []
        with show_progress_bar(title) as on_progress:

            def on_item_progress(fraction: float | None, detail: str) -> None:
                make_subtask_callback(on_progress, completed_count, len(items))(fraction, detail)

            task_progress = (
                on_item_progress if self._settings.is_in_process(len(items)) else _discard_progress
            )
            results = try_map_parallel(
                partial(_run_task, task, task_progress), items, self._settings
            )
            for (name, path), result in zip(items, results, strict=True):
                completed_count += 1
                on_progress(
                    completed_count / len(items),
                    f"{completed_count:,} of {len(items):,} recordings",
                )
                if isinstance(result, Failure):
                    # Reports are shared, so replace the absolute path with the path as given.
                    reasons.append(result.reason.replace(str(path), name))
                    self.failures[name] = re.sub(
                        f"^(cannot read )?{re.escape(name)}:? ", "", reasons[-1]
                    )
                else:
                    yield result
        if len(self.failures) == len(items):
            summary = f"all {len(items):,} recordings failed; first error: {reasons[0]}"
            raise InputError(summary if len(items) > 1 else reasons[0])

    def report_failures(self) -> None:
        """Print each failure to stderr, and exit with `EXIT_PARTIAL_FAILURE` if there is one."""
        for name, reason in self.failures.items():
            click.echo(escape_controls(f"Skipped {name}: {reason}"), err=True)
        if self.failures:
            raise click.exceptions.Exit(EXIT_PARTIAL_FAILURE)


def _run_task(
    task: RecordingTask[Result], on_progress: ProgressCallback, item: tuple[str, Path]
) -> Result:
    return task(*item, on_progress)


def _discard_progress(_fraction: float | None, _detail: str) -> None:
    """Progress callback for worker processes, which cannot update the progress bar."""
