"""Tables with one row per stamp and a pair of position columns per person."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from traj_predictor.io.tables.columns import Column, split_unit

_COORDINATE_NAMES = (
    re.compile(r"(?P<id>.+?)(?:_pos|_position)?_(?P<axis>[xy])"),
    re.compile(r"(?P<axis>[xy])(?:_|(?=\d))(?P<id>.+)"),
)
_OTHER_QUANTITIES = re.compile(
    r"(^|_)(v|vel|velocity|acc|accel|acceleration|rot|rotation|orientation|quat|robot)\d*(_|$)"
)


def match_person_columns(header: Sequence[str]) -> dict[str, tuple[Column, Column]]:
    """Map ids to their x and y columns, for names such as `anna_x`, `X anna` and `x1`."""
    axes: dict[str, dict[str, Column]] = {}
    for index, (name, unit) in enumerate(map(split_unit, header)):
        match = next(filter(None, (p.fullmatch(name) for p in _COORDINATE_NAMES)), None)
        if match and not _OTHER_QUANTITIES.search(match["id"]):
            axes.setdefault(match["id"], {}).setdefault(match["axis"], Column(index, unit))
    return {name: (pair["x"], pair["y"]) for name, pair in axes.items() if len(pair) == 2}


def stack_people(
    shared: pd.DataFrame, positions: Mapping[str, tuple[pd.Series, pd.Series]]
) -> pd.DataFrame:
    """Return a row for each stamp and person with a position. `positions` maps an id to x and y."""
    rows = pd.concat(shared.assign(id=name, x=x, y=y) for name, (x, y) in positions.items())
    return rows.dropna(subset=["x", "y"]).sort_index(kind="stable")
