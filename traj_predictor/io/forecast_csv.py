"""Streaming forecasts to a CSV file, one row per person, mode and step."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from traj_predictor.core.forecast import Forecast
from traj_predictor.io.spreadsheet import escape_formula, open_text_file, open_text_writer

_HEADER_PREFIX = "time,id,mode,probability,ahead,x,y"


def is_forecast_table(path: Path) -> bool:
    """Return whether `path` is a readable file that `open_forecast_writer` wrote."""
    try:
        with open_text_file(path, "rt") as file:
            return file.readline(len(_HEADER_PREFIX)) == _HEADER_PREFIX
    except (OSError, EOFError, UnicodeError, zlib.error):
        return False


@contextmanager
def open_forecast_writer(path: Path) -> Iterator[Callable[[Forecast], object]]:
    """Yield a function that appends one forecast. Mode 0 is the most probable."""
    with open_text_writer(path) as file:
        file.write(f"{_HEADER_PREFIX},existence_probability,mode_id\n")
        yield lambda forecast: file.write(_format_rows(forecast))


def _format_rows(forecast: Forecast) -> str:
    """Format all coordinates in one operation, which is several times faster than `csv`."""
    steps = [f"{ahead:.6g},%.4f,%.4f" for ahead in forecast.times.tolist()]
    time = repr(round(float(forecast.stamp), 6))
    people = zip(
        map(_format_id_cell, forecast.ids),
        forecast.existence_probabilities.tolist(),
        forecast.probabilities.tolist(),
        forecast.mode_ids.tolist(),
        strict=True,
    )
    affixes = (
        (f"{time},{track_id},{mode},{probability:.6f},", f",{existence:.4f},{mode_ids[mode]}\n")
        for track_id, existence, probabilities, mode_ids in people
        for mode, probability in enumerate(probabilities)
    )
    template = "".join(
        prefix + (suffix + prefix).join(steps) + suffix for prefix, suffix in affixes
    )
    return template % tuple(forecast.paths.ravel().tolist())


def _format_id_cell(track_id: str) -> str:
    cell = escape_formula(track_id).replace("%", "%%")
    return cell if cell.isalnum() else '"' + cell.replace('"', '""') + '"'
