"""Evenly sampled histories: the input of every predictor, at inference and in training."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask, Strings
from traj_predictor.core.grid import Grid
from traj_predictor.core.limits import MAX_HORIZON
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.core.settings import Settings, setting


@dataclass(frozen=True)
class WindowSettings(Settings):
    """A model's time discretization and track limits. Stored in its card."""

    step: float = setting(0.4, "Seconds between steps.", minimum=0.01, maximum=10)
    history: int = setting(8, "Observed steps, including the current one.", minimum=2, maximum=200)
    horizon: int = setting(12, "Predicted steps.", minimum=1, maximum=MAX_HORIZON)
    gap_limit: float = setting(
        1.5,
        "Longest gap in seconds that ground truth bridges; raised for a slow tracker.",
        minimum=0.01,
        maximum=60,
    )
    speed_limit: float = setting(
        5.0,
        "Maximum speed for the model, in m/s. Faster tracks get the Kalman forecast.",
        minimum=0.1,
    )
    smoothing: float = setting(
        0.2,
        "Smoothing window in seconds. Input with a longer period is not smoothed.",
        minimum=0,
        maximum=2,
    )

    @property
    def times(self) -> Floats:
        """Seconds ahead of each predicted step."""
        return np.arange(1, self.horizon + 1) * self.step


@dataclass(slots=True)
class Windows:
    """N histories of H steps, oldest step first, and for training and scoring their futures."""

    step: float
    history: Floats
    """(N, H, 2) positions in metres. Steps before a track's start are extrapolated backwards."""
    observed_step_count: Ints
    """(N,) number of trailing steps that were observed, from 1 to H."""
    ids: Strings
    labels: Strings
    stamps: Floats
    """(N,) time of each history's last step."""
    tracks: Ints
    """(N,) track numbers. A jump, a swap, a new id or a gap over `gap_limit` starts a new one."""
    scenes: Ints
    """(N,) ascending scene indices. Rows with the same index were tracked simultaneously."""
    visible: Mask
    """(N,) false for occluded tracks, which are excluded as neighbours."""
    recordings: Ints
    """(N,) index of each row's source recording."""
    actions: Strings | None = None
    """(N, H), empty where unknown."""
    headings: Floats | None = None
    """(N, H) head orientation, NaN where unknown."""
    future: Floats | None = None
    """(N, T, 2) ground truth, NaN after the track ends. Never passed to a predictor."""
    future_actions: Strings | None = None
    to_site: Pose | None = None
    """Transform from the frame of the positions to the map frame, if available."""
    robot: Pose | None = None
    """The robot's pose in the input frame."""
    sources: Ints | None = None
    """For training: (N,) indices into `source_fractions`."""
    source_fractions: Sequence[float] = (1.0,)
    """For training: the fraction of each batch to draw from each source of data."""
    maps: Mapping[int, Grid] = dataclasses.field(default_factory=dict)
    """For training: the occupancy map of each number in `recordings` that has one."""

    def __len__(self) -> int:
        return len(self.history)

    @property
    def settings(self) -> WindowSettings:
        """Settings with these windows' step, history and horizon, and defaults for the rest."""
        return WindowSettings(self.step, self.history.shape[1], self.truth.shape[1])

    @property
    def positions(self) -> Floats:
        """(N, 2) last position of each history."""
        return self.history[:, -1]

    @property
    def truth(self) -> Floats:
        """`future`, raising `ValueError` if it is None."""
        if self.future is None:
            raise ValueError("Windows.future is None, expected ground-truth positions")
        return self.future

    @property
    def future_mask(self) -> Mask:
        """(N, T) true where the future step was observed."""
        mask: Mask = ~np.isnan(self.truth[..., 0])
        return mask

    @property
    def complete(self) -> Mask:
        """(N,) true for rows with a full history and future, as published protocols require."""
        mask: Mask = (self.observed_step_count == self.history.shape[1]) & self.future_mask[:, -1]
        return mask

    def drop_future(self) -> "Windows":
        return dataclasses.replace(self, future=None, future_actions=None)

    def truncate_history(self, steps: int) -> "Windows":
        """Return the same rows with only the last `steps` history steps."""
        return dataclasses.replace(
            self,
            history=np.ascontiguousarray(self.history[:, -steps:]),
            observed_step_count=np.minimum(self.observed_step_count, steps),
            actions=None if self.actions is None else self.actions[:, -steps:],
            headings=None if self.headings is None else self.headings[:, -steps:],
        )

    def take(self, rows: Ints | Mask | slice) -> "Windows":
        """Select `rows`. Removed rows are no longer available as neighbours."""
        columns = {name: getattr(self, name) for name in _COLUMNS}
        selected = {name: column[rows] for name, column in columns.items() if column is not None}
        return dataclasses.replace(self, **selected)

    def to_site_frame(self) -> "Windows":
        """Transform whole windows by `to_site`, so a localization jump is not read as motion."""
        pose = self.to_site
        if pose is None or pose == IDENTITY:
            return self
        return dataclasses.replace(
            self,
            history=pose.apply(self.history),
            headings=None if self.headings is None else self.headings + pose.yaw,
            future=None if self.future is None else pose.apply(self.future),
            to_site=IDENTITY,
        )

    @classmethod
    def from_paths(
        cls,
        paths: Floats,
        history: int,
        step: float,
        *,
        labels: Sequence[str] | Strings | None = None,
        actions: Strings | None = None,
    ) -> "Windows":
        """Create single-person scenes from (N, H + T, 2) paths and (N, H + T) actions."""
        count = len(paths)
        rows = np.arange(count)
        return cls(
            step=step,
            history=paths[:, :history],
            observed_step_count=np.full(count, history),
            ids=rows.astype(str).astype(object),
            labels=np.array([""] * count if labels is None else labels, object),
            stamps=np.zeros(count),
            tracks=rows,
            scenes=rows,
            visible=np.ones(count, bool),
            recordings=np.zeros(count, int),
            actions=None if actions is None else actions[:, :history],
            future=paths[:, history:],
            future_actions=None if actions is None else actions[:, history:],
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Windows"]) -> "Windows":
        """Concatenate windows without renumbering scenes, tracks or recordings."""
        columns = {name: _concatenate_column(parts, name) for name in _COLUMNS}
        return dataclasses.replace(parts[0], **columns)  # type: ignore[arg-type]

    @classmethod
    def merge_recordings(cls, parts: Sequence["Windows"]) -> "Windows":
        """Concatenate windows of separate recordings, renumbering scenes, tracks and recordings."""
        merged = cls.concatenate(parts)
        for name in ("scenes", "tracks", "recordings"):
            sizes = [getattr(part, name).max(initial=-1) + 1 for part in parts]
            offsets = np.repeat(np.cumsum([0, *sizes[:-1]]), [len(part) for part in parts])
            setattr(merged, name, getattr(merged, name) + offsets)
        merged.maps = {
            int(offset) + recording: occupancy
            for part, offset in zip(parts, np.cumsum([0, *sizes[:-1]]), strict=True)
            for recording, occupancy in part.maps.items()
            if len(part)
        }
        return merged


_SCALAR_FIELDS = ("step", "to_site", "robot", "source_fractions", "maps")
_COLUMNS = [field.name for field in dataclasses.fields(Windows) if field.name not in _SCALAR_FIELDS]


def _concatenate_column(parts: Sequence[Windows], name: str) -> Array | None:
    """Concatenate column `name`, filling with "" or NaN for parts that lack it."""
    columns: list[Array | None] = [getattr(part, name) for part in parts]
    template = next((column for column in columns if column is not None), None)
    if template is None:
        return None
    fill_value = "" if template.dtype == object else np.nan
    return np.concatenate(
        [
            np.full((len(part), *template.shape[1:]), fill_value, template.dtype)
            if values is None
            else values
            for part, values in zip(parts, columns, strict=True)
        ]
    )
