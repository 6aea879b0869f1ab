"""RViz markers for forecasts, as ROS-independent values that nodes and bag writers convert."""

import colorsys
import itertools
import math
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast, Source
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.core.settings import Settings, setting
from traj_predictor.io.messages.captions import CaptionLayout

MARKERS_TOPIC = "prediction_markers"

_BODY_HEIGHT = 1.0
_LABEL_HEIGHT, _LABEL_SIZE = 1.6, 0.34
_PROBABILITY_HEIGHT, _PROBABILITY_SIZE = 0.25, 0.3
# Positions of a label relative to its person, in metres, in order of preference.
_LABEL_OFFSETS = [(0, 0), (0, 0.5), (-1, 0), (1, 0), (0, 1), (-1, 0.5), (1, 0.5), (0, 1.5)]
# RViz2 takes the width of a space from scale.x, and by default makes it several letters wide.
_SPACE_ASPECT = 0.35
_MAX_ID_LENGTH = 12
_MIN_CERTAIN_EXISTENCE = 0.9
_HISTORY_SPACING_SECONDS = 0.2
_ELLIPSES_PER_PATH = 3
_MAX_ANNOTATED_PATHS = 3
_MIN_INFLUENCE = 0.25
# Clears the display if publishing stops. Otherwise, obsolete markers are deleted explicitly.
_LIFETIME_SECONDS = 3.0

FloatSequence = Sequence[float]


@dataclass(frozen=True)
class MarkerSettings(Settings):
    marker_rate: float = setting(10.0, "Marker publishing rate in Hz.", minimum=0.1, maximum=60)
    trail_seconds: float = setting(3.0, "Seconds of history to draw.", minimum=0, maximum=60)
    least_probability: float = setting(
        0.05, "Minimum probability of a drawn path.", minimum=0, maximum=1
    )


class MarkerType(IntEnum):
    """The values of `Marker.type`."""

    ARROW = 0
    CYLINDER = 3
    LINE_STRIP = 4
    TEXT_VIEW_FACING = 9


class MarkerAction(IntEnum):
    """The values of `Marker.action`."""

    ADD = 0
    DELETE = 2


@dataclass(slots=True)
class MarkerSpec:
    """The fields of one `Marker`."""

    namespace: str
    marker_type: MarkerType = MarkerType.ARROW
    rgba: FloatSequence = (0.0, 0.0, 0.0, 0.0)
    scale: FloatSequence = (0.0, 0.0, 0.0)
    height: float = 0.0
    pose: Pose = IDENTITY
    points: Sequence[FloatSequence] = ()
    text: str = ""
    marker_id: int = 0
    action: MarkerAction = MarkerAction.ADD


class MarkerBuilder:
    """Builds markers, keeping each track's trail and the ids of the visible markers."""

    def __init__(self, settings: MarkerSettings) -> None:
        self.settings = settings
        self.lifetime = _LIFETIME_SECONDS + 1 / settings.marker_rate
        self._trails: dict[str, deque[tuple[float, float, float]]] = {}
        self._label_offsets: dict[str, tuple[float, float]] = {}
        self._visible: set[tuple[str, int]] = set()

    def build_markers(self, forecast: Forecast) -> list[MarkerSpec]:
        self._extend_trails(forecast)
        markers = [
            marker
            for row in range(len(forecast))
            for marker in self._build_person_markers(forecast, row)
        ]
        layout = CaptionLayout()
        markers += self._build_labels(forecast, layout)
        markers += self._build_probability_captions(forecast, layout)
        markers += _build_influence_markers(forecast)
        counts: dict[str, int] = {}
        for marker in markers:
            marker.marker_id = counts[marker.namespace] = counts.get(marker.namespace, -1) + 1
        return self._append_deletions(markers)

    def build_deletions(self) -> list[MarkerSpec]:
        return self._append_deletions([])

    def _append_deletions(self, markers: list[MarkerSpec]) -> list[MarkerSpec]:
        previous, self._visible = (
            self._visible,
            {(marker.namespace, marker.marker_id) for marker in markers},
        )
        removed = sorted(previous - self._visible)
        return markers + [
            MarkerSpec(namespace, marker_id=marker_id, action=MarkerAction.DELETE)
            for namespace, marker_id in removed
        ]

    def _extend_trails(self, forecast: Forecast) -> None:
        stamp = forecast.stamp
        self._trails = {track_id: self._trails.get(track_id, deque()) for track_id in forecast.ids}
        for trail, (x, y) in zip(self._trails.values(), forecast.positions.tolist(), strict=False):
            while trail and not 0 <= stamp - trail[0][0] <= self.settings.trail_seconds:
                trail.popleft()
            if not trail or stamp - trail[-1][0] >= _HISTORY_SPACING_SECONDS:
                trail.append((stamp, x, y))

    def _build_person_markers(self, forecast: Forecast, row: int) -> Iterator[MarkerSpec]:
        track_id, position = forecast.ids[row], forecast.positions[row].tolist()
        colour, opacity = _get_colour(track_id), _compute_opacity(forecast, row)
        width = 2 * float(forecast.radii[row])
        alpha = opacity * (0.5 if forecast.sources[row] == Source.COASTING else 0.9)
        size = (width, width, _BODY_HEIGHT)
        yield MarkerSpec(
            "people", MarkerType.CYLINDER, (*colour, alpha), size, _BODY_HEIGHT / 2, Pose(*position)
        )
        trail = [point[1:] for point in self._trails[track_id]]
        yield _make_line("history", [*trail, position], (0.75, 0.75, 0.75, 0.8 * opacity), 0.04)

        top_probability = float(forecast.probabilities[row, 0])
        for mode, probability in enumerate(forecast.probabilities[row].tolist()):
            if mode and probability < self.settings.least_probability:
                break
            path = forecast.paths[row, mode].tolist()
            rgba = (*colour, opacity * (0.15 + 0.85 * (probability / top_probability) ** 2))
            yield _make_line("paths", [position, *path], rgba, 0.01 + 0.2 * min(probability, 0.5))
        steps = len(forecast.times)
        for step in range(steps)[:: -math.ceil(steps / _ELLIPSES_PER_PATH)]:
            yield _make_ellipse(
                forecast.paths[row, 0, step],
                forecast.covariances[row, 0, step],
                (*colour, 0.14 * opacity),
            )

    def _build_labels(self, forecast: Forecast, layout: CaptionLayout) -> Iterator[MarkerSpec]:
        """Move each label to a free position, then shorten it to the id, then omit it."""
        previous_offsets, self._label_offsets = self._label_offsets, {}
        for row, (x, y) in enumerate(forecast.positions.tolist()):
            track_id = forecast.ids[row]
            # The previous offset comes second, so that a displaced label does not flicker.
            offsets = [(0, 0), previous_offsets.get(track_id, (0, 0)), *_LABEL_OFFSETS[1:]]
            texts = [_format_label(forecast, row), _shorten_id(track_id)]
            for text, offset in itertools.product(texts, offsets):
                position = (x + offset[0], y + offset[1])
                if layout.reserve(text, _LABEL_SIZE, position, _LABEL_HEIGHT):
                    self._label_offsets[track_id] = offset
                    # A displaced label is tinted in its person's colour, to show whose it is.
                    colour = _get_colour(track_id, saturation=0.35 if any(offset) else 0)
                    yield _make_text("labels", text, colour, _LABEL_SIZE, position, _LABEL_HEIGHT)
                    break

    def _build_probability_captions(
        self, forecast: Forecast, layout: CaptionLayout
    ) -> Iterator[MarkerSpec]:
        """Annotate the path ends that have space, everyone's most probable path first."""
        clusters = forecast.extras.get("clusters", np.full(forecast.probabilities.shape, -1))
        is_drawn = (
            forecast.probabilities[:, :_MAX_ANNOTATED_PATHS] >= self.settings.least_probability
        )
        is_drawn[:, 0] = True
        for mode, row in np.argwhere(is_drawn.T).tolist():
            text = f"{forecast.probabilities[row, mode]:.0%}"
            if (cluster := clusters[row, mode]) >= 0:
                text += f" c{cluster}"
            placement = (
                _PROBABILITY_SIZE,
                forecast.paths[row, mode, -1].tolist(),
                _PROBABILITY_HEIGHT,
            )
            if layout.reserve(text, *placement):
                yield _make_text("probabilities", text, _get_colour(forecast.ids[row]), *placement)


def _compute_opacity(forecast: Forecast, row: int) -> float:
    return 0.2 + 0.8 * float(forecast.existence_probabilities[row])


def _shorten_id(track_id: str) -> str:
    """Keep the end of a long id, such as a UUID: ids with a common prefix differ there."""
    return track_id if len(track_id) <= _MAX_ID_LENGTH else f"..{track_id[2 - _MAX_ID_LENGTH :]}"


def _format_label(forecast: Forecast, row: int) -> str:
    """Format the id, label, source and existence, and on a second line the predicted actions."""
    source, existence = Source(forecast.sources[row]), forecast.existence_probabilities[row]
    notes = [source.name.lower()] * (source is not Source.MODEL)
    notes += [f"{existence:.0%}"] * bool(existence < _MIN_CERTAIN_EXISTENCE)
    words = [_shorten_id(forecast.ids[row]), forecast.labels[row]]
    words += [f"({' '.join(notes)})"] * bool(notes)
    actions = forecast.extras["actions"][row].tolist() if "actions" in forecast.extras else []
    distinct_actions = list(dict.fromkeys(filter(None, actions)))[:2]
    lines = [" ".join(filter(None, words)), " > ".join(distinct_actions)]
    return "\n".join(filter(None, lines))


def _build_influence_markers(forecast: Forecast) -> Iterator[MarkerSpec]:
    """Yield an arrow to each person from each neighbour that influenced their forecast."""
    if "influence" not in forecast.extras:
        return
    positions = dict(zip(forecast.ids, forecast.positions.tolist(), strict=True))
    for row, rank in np.argwhere(forecast.extras["influence"] >= _MIN_INFLUENCE).tolist():
        source = forecast.extras["influencers"][row, rank]
        if source in positions:
            width = 0.06 * min(float(forecast.extras["influence"][row, rank]), 1.0)
            rgba, size = (*_get_colour(source), 0.7), (width, 3 * width, 0.3)
            endpoints = [positions[source], positions[forecast.ids[row]]]
            yield MarkerSpec(
                "influence", MarkerType.ARROW, rgba, size, _BODY_HEIGHT + 0.1, points=endpoints
            )


def _get_colour(track_id: str, saturation: float = 0.65) -> FloatSequence:
    return colorsys.hsv_to_rgb(zlib.crc32(track_id.encode()) * 0.618034 % 1, saturation, 1.0)


def _make_text(
    namespace: str,
    text: str,
    colour: FloatSequence,
    size: float,
    position: FloatSequence,
    height: float,
) -> MarkerSpec:
    rgba = (*colour, 1.0)
    return MarkerSpec(
        namespace,
        MarkerType.TEXT_VIEW_FACING,
        rgba,
        (_SPACE_ASPECT * size, 0.0, size),
        height,
        Pose(*position),
        text=text,
    )


def _make_line(
    namespace: str, points: Sequence[FloatSequence], rgba: FloatSequence, width: float
) -> MarkerSpec:
    return MarkerSpec(
        namespace, MarkerType.LINE_STRIP, rgba, (width, 0.0, 0.0), 0.05, points=points
    )


def _make_ellipse(centre: Floats, covariance: Floats, rgba: FloatSequence) -> MarkerSpec:
    """Make the one-standard-deviation ellipse of a 2 x 2 covariance."""
    variances, axes = np.linalg.eigh(covariance)
    minor, major = (2 * np.sqrt(np.maximum(variances, 1e-6))).tolist()
    x, y = centre.tolist()
    pose = Pose(x, y, math.atan2(axes[1, 1], axes[0, 1]))
    return MarkerSpec("uncertainty", MarkerType.CYLINDER, rgba, (major, minor, 0.01), 0.02, pose)
