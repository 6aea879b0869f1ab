"""Time and length units of a table: stated in the settings or the header, or inferred."""

from pathlib import Path

import pandas as pd

from traj_predictor.core.errors import InputError
from traj_predictor.io.settings import METRES_PER_UNIT, TICKS_PER_SECOND, InputSettings

# Unix times from 2001 to 2128. The ranges of the units do not overlap.
_UNIX_TIME_RANGE = (1e9, 5e9)
_MAX_INTERVAL_SECONDS = 8.0
_MIN_INTERVAL_SECONDS = 1e-4
_HEADER_SCALES = METRES_PER_UNIT | {"km": 1000.0, "ft": 0.3048, "inch": 0.0254}
_HEADER_TICK_RATES = TICKS_PER_SECOND | {"min": 1 / 60}


def get_explicit_scale(settings: InputSettings, unit_in_header: str = "") -> float | None:
    """Return the metres per unit, or None if neither `settings` nor the header states it."""
    unit = unit_in_header if settings.unit == "auto" else settings.unit
    return settings.metres_per_pixel or _HEADER_SCALES.get(unit)


def get_explicit_tick_rate(settings: InputSettings, unit_in_header: str = "") -> float | None:
    """Return the ticks per second, or None if neither `settings` nor the header states it."""
    return TICKS_PER_SECOND.get(settings.time_unit) or _HEADER_TICK_RATES.get(unit_in_header)


def infer_tick_rate(rows: pd.DataFrame, path: Path) -> int:
    """Infer the ticks per second of the `time` column. Raises InputError if it is ambiguous."""
    rows = rows[rows["id"] != ""]
    median_time = rows["time"].median()
    steps = rows.sort_values("time").groupby("id")["time"].diff()
    step = steps[steps > 0].median()
    candidates = [
        ticks
        for ticks in TICKS_PER_SECOND.values()
        if _UNIX_TIME_RANGE[0] < median_time / ticks < _UNIX_TIME_RANGE[1]
        and not step / ticks > _MAX_INTERVAL_SECONDS
    ]
    if candidates:
        return candidates[0]
    if step < _MIN_INTERVAL_SECONDS:
        raise InputError(
            f"{path}: one person's rows are {step:.2g} apart in time, as a spreadsheet's day "
            "numbers would be; save the times as seconds or ISO dates"
        )
    if not step > _MAX_INTERVAL_SECONDS:
        return 1
    if step / TICKS_PER_SECOND["us"] > _MAX_INTERVAL_SECONDS:
        return TICKS_PER_SECOND["ns"]
    raise InputError(
        f"{path}: one person's rows are {step:g} apart in time, which cannot be seconds; "
        "set --time-unit, or --columns frame=NAME with --frame-rate"
    )
