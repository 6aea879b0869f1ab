"""Progress reporting."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from traj_predictor.core.errors import InputError
from traj_predictor.core.observation import Observation, Recording

ProgressCallback = Callable[[float | None, str], None]
"""Receives the completed fraction, or None if it is unknown, and a status message."""

_MESSAGES_PER_UPDATE = 100


@contextmanager
def show_progress_bar(title: str) -> Iterator[ProgressCallback]:
    """Show a progress bar if stderr is a terminal. It is indeterminate until given a fraction."""
    from rich.console import Console  # Lazy: nodes import `core`, and rich is optional on robots.
    from rich.markup import escape
    from rich.progress import Progress, TextColumn

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[message]}", markup=False))
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(escape(title), total=None, message="")
        yield lambda fraction, message: bar.update(
            task, total=None if fraction is None else 1, completed=fraction, message=message
        )


def make_subtask_callback(
    on_progress: ProgressCallback, index: int, subtask_count: int
) -> ProgressCallback:
    """Return the callback for subtask `index` of `subtask_count` equal subtasks."""
    return lambda fraction, message: on_progress(
        None
        if fraction is None and subtask_count == 1
        else (index + (fraction or 0)) / subtask_count,
        message,
    )


@contextmanager
def track_progress(title: str, recordings: Sequence[Recording]) -> Iterator[list[Recording]]:
    """Yield `recordings` wrapped by `iter_with_progress`, sharing one progress bar."""
    with show_progress_bar(title) as on_progress:
        yield [
            Recording(
                recording.name,
                partial(
                    iter_with_progress,
                    recording,
                    make_subtask_callback(on_progress, index, len(recordings)),
                ),
            )
            for index, recording in enumerate(recordings)
        ]


def iter_with_progress(
    recording: Recording, on_progress: ProgressCallback
) -> Iterator[Observation]:
    """Iterate over `recording` and report progress. Raise `InputError` if it is empty."""
    count = 0
    for count, observation in enumerate(recording, 1):
        if count % _MESSAGES_PER_UPDATE == 1:
            fraction = (
                min(count / recording.estimated_length, 1) if recording.estimated_length else None
            )
            on_progress(fraction, f"{recording.name}: message {count:,}")
        yield observation
    if not count:
        raise InputError(f"{recording.name} holds no tracks; see `traj-predictor inspect`")
