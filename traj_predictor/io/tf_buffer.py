"""Rigid transforms and a non-blocking TF buffer with tf2's semantics, for nodes and bags.

Quaternions are tuples of floats, because one SciPy call costs more than an entire lookup here.
"""

import bisect
import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from traj_predictor.core.arrays import Floats
from traj_predictor.core.errors import InputError
from traj_predictor.core.limits import MAX_COORDINATE
from traj_predictor.core.pose import IDENTITY, Pose
from traj_predictor.core.timing import StreamClock
from traj_predictor.io.messages.adapter import normalize_frame_id, to_point, to_seconds
from traj_predictor.io.settings import MessageSettings

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

WORLD_FRAME = re.compile(r"(.*/)?(odom\w*|map|world|earth|mocap)")
"""Conventional names of frames that do not move with the robot."""

_CACHE_SECONDS = 10.0
_MAX_SAMPLES = 20_000
# Trackers that publish a frame for each person would otherwise fill the buffer.
_MAX_FRAMES = 5_000
_STAMP_EPSILON = 1e-6

# Messages do not wait for the robot and site transforms, so slightly stale values are accepted.
_ROBOT_TOLERANCE_SECONDS = 0.5
SITE_TOLERANCE_SECONDS = 5.0


class Transform(NamedTuple):
    """A rigid transform from a child frame to its parent. `rotation` is (x, y, z, w)."""

    translation: Vector = (0.0, 0.0, 0.0)
    rotation: Quaternion = (0.0, 0.0, 0.0, 1.0)

    @classmethod
    def from_pose(cls, pose: Pose) -> "Transform":
        half = pose.yaw / 2
        return cls((pose.x, pose.y, 0.0), (0.0, 0.0, math.sin(half), math.cos(half)))

    def to_pose(self) -> Pose:
        """Project onto the ground plane."""
        x_axis = self._rotate((1.0, 0.0, 0.0))
        return Pose(self.translation[0], self.translation[1], math.atan2(x_axis[1], x_axis[0]))

    def apply(self, points: Floats) -> Floats:
        """Transform (N, 3) points."""
        axes = [self._rotate(axis) for axis in ((1, 0, 0), (0, 1, 0), (0, 0, 1))]
        transformed: Floats = points @ np.array(axes) + self.translation
        return transformed

    def compose(self, first: "Transform") -> "Transform":
        """Return the transform that applies `first`, then this one."""
        (x, y, z, w), (a, b, c, d) = self.rotation, first.rotation
        rotated, offset = self._rotate(first.translation), self.translation
        return Transform(
            (offset[0] + rotated[0], offset[1] + rotated[1], offset[2] + rotated[2]),
            (
                w * a + x * d + y * c - z * b,
                w * b - x * c + y * d + z * a,
                w * c + x * b - y * a + z * d,
                w * d - x * a - y * b - z * c,
            ),
        )

    def invert(self) -> "Transform":
        x, y, z, w = self.rotation
        inverse = Transform(rotation=(-x, -y, -z, w))
        a, b, c = inverse._rotate(self.translation)
        return Transform((-a, -b, -c), inverse.rotation)

    def interpolate(self, other: "Transform", fraction: float) -> "Transform":
        """Interpolate the translation linearly and the rotation by slerp along the shorter arc."""
        cosine = sum(a * b for a, b in zip(self.rotation, other.rotation, strict=True))
        angle = math.acos(min(abs(cosine), 1.0))
        start_weight, end_weight = 1 - fraction, fraction
        if angle > 1e-6:
            start_weight, end_weight = (
                math.sin(weight * angle) / math.sin(angle) for weight in (start_weight, end_weight)
            )
        end_weight = math.copysign(end_weight, cosine)
        x, y, z, w = (
            start_weight * a + end_weight * b
            for a, b in zip(self.rotation, other.rotation, strict=True)
        )
        i, j, k = (
            a + fraction * (b - a) for a, b in zip(self.translation, other.translation, strict=True)
        )
        return Transform((i, j, k), (x, y, z, w))

    def _rotate(self, vector: Vector) -> Vector:
        (x, y, z, w), (a, b, c) = self.rotation, vector
        i, j, k = 2 * (y * c - z * b), 2 * (z * a - x * c), 2 * (x * b - y * a)
        return (a + w * i + y * k - z * j, b + w * j + z * i - x * k, c + w * k + x * j - y * i)


def parse_pose(pose: Any) -> Transform:
    """Convert a geometry_msgs/Pose. An unset (zero) quaternion acts as the identity."""
    rotation = pose.orientation
    return Transform(to_point(pose.position), (rotation.x, rotation.y, rotation.z, rotation.w))


class NoTransformError(InputError):
    """No transform between two frames is available at the requested stamp."""


@dataclass(slots=True)
class _Link:
    parent: str
    static: bool
    stamps: list[float] = field(default_factory=list)
    transforms: list[Transform] = field(default_factory=list)
    clock: StreamClock = field(default_factory=StreamClock)
    checkpoint: tuple[list[float], list[Transform]] | None = None

    def insert(self, stamp: float, transform: Transform) -> None:
        # Within `max_lateness`, samples may arrive in any order.
        timing = self.clock.advance(stamp, contradicts_jump=False)
        if timing.rolls_back and self.checkpoint:
            self.stamps, self.transforms = self.checkpoint
        if timing.jumps:
            self.checkpoint = (self.stamps.copy(), self.transforms.copy())
        if timing.rewinds:
            self.stamps, self.transforms = [], []
        stamp = timing.stamp
        index = bisect.bisect_left(self.stamps, stamp)
        replaced = slice(index, index + (self.stamps[index : index + 1] == [stamp]))
        self.stamps[replaced], self.transforms[replaced] = [stamp], [transform]
        if stamp - self.stamps[0] > 2 * _CACHE_SECONDS or len(self.stamps) > _MAX_SAMPLES:
            expired_count = bisect.bisect(self.stamps, stamp - _CACHE_SECONDS) - 1
            expired = slice(max(expired_count, len(self.stamps) - _MAX_SAMPLES // 2))
            del self.stamps[expired], self.transforms[expired]


class TransformBuffer:
    """A TF tree that keeps at least the last 10 s of each link, in bounded memory."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}
        self._dropped_links: dict[str, _Link] = {}

    def add(
        self, parent: str, child: str, stamp: float, transform: Transform, *, static: bool = False
    ) -> None:
        """Insert a sample. A new parent or a clock rewind clears the link's history."""
        norm = math.hypot(*transform.rotation)
        is_valid = math.hypot(*transform.translation) < MAX_COORDINATE and abs(norm - 1) < 0.01
        if not (is_valid and parent and child and parent != child and math.isfinite(stamp)):
            raise InputError(
                f"the transform from {child!r} to {parent!r} is not valid: "
                "expected two distinct frames, a finite stamp, a translation below "
                f"{MAX_COORDINATE:g} m and a unit quaternion"
            )
        link = self._links.get(child)
        if link is None and len(self._links) >= _MAX_FRAMES:
            del self._links[min(self._links, key=self._get_eviction_key)]
        if link is None or static or link.static or link.parent != parent:
            link = self._links[child] = _Link(parent, static)
        x, y, z, w = transform.rotation
        unit = (x / norm, y / norm, z / norm, w / norm)
        link.insert(stamp, Transform(transform.translation, unit))

    def drop_after(self, stamp: float) -> None:
        """Drop dynamic links with samples after `stamp`. Static links are sent once, so stay."""
        self._dropped_links = {
            child: self._links.pop(child)
            for child, link in list(self._links.items())
            if not link.static and link.stamps[-1] > stamp
        }

    def restore_dropped(self) -> None:
        """Undo the last `drop_after`, and keep the samples that were added since."""
        for child, dropped in self._dropped_links.items():
            link = self._links.setdefault(child, dropped)
            if link is not dropped and link.parent == dropped.parent and not link.static:
                for stamp, transform in zip(link.stamps, link.transforms, strict=True):
                    dropped.insert(stamp, transform)
                self._links[child] = dropped
        self._dropped_links = {}

    def lookup(self, target: str, source: str, stamp: float, tolerance: float = 0.0) -> Transform:
        """Return the transform from `source` to `target` at `stamp`.

        Up to `tolerance` seconds outside a link's samples, its nearest sample is used. Raises
        NoTransformError beyond that, or if the frames are not connected.
        """
        source_chain, target_chain = self._find_chains(target, source)
        source_to_ancestor = self._compose_chain(source_chain, stamp, tolerance)
        return (
            self._compose_chain(target_chain, stamp, tolerance).invert().compose(source_to_ancestor)
            if target_chain[1:]
            else source_to_ancestor
        )

    def find_path(self, target: str, source: str) -> list[str]:
        """List the frames from `source` to `target`, inclusive."""
        source_chain, target_chain = self._find_chains(target, source)
        return source_chain + target_chain[-2::-1]

    def get_time_span(self, frame: str) -> tuple[float, float] | None:
        """Return the first and last stamps of the link from `frame` to its parent, if any."""
        link = self._links.get(frame)
        return (link.stamps[0], link.stamps[-1]) if link else None

    def list_ancestors(self, frame: str) -> list[str]:
        """List `frame` and its ancestors, nearest first. A cycle ends the list."""
        frames = {frame: None}
        while (link := self._links.get(frame)) and link.parent not in frames:
            frame = link.parent
            frames[frame] = None
        return list(frames)

    def _get_eviction_key(self, child: str) -> tuple[bool, float]:
        return self._links[child].static, self._links[child].stamps[-1]

    def _find_chains(self, target: str, source: str) -> tuple[list[str], list[str]]:
        """List the frames from `source` and from `target` to their lowest common ancestor."""
        source_chain, target_chain = self.list_ancestors(source), self.list_ancestors(target)
        for depth, frame in enumerate(source_chain):
            if frame in target_chain:
                return source_chain[: depth + 1], target_chain[: target_chain.index(frame) + 1]
        raise NoTransformError(f"TF does not connect {source!r} to {target!r}")

    def _compose_chain(self, frames: list[str], stamp: float, tolerance: float) -> Transform:
        steps = [self._interpolate_link(child, stamp, tolerance) for child in frames[:-1]] or [
            Transform()
        ]
        composed = steps[0]
        for step in steps[1:]:
            composed = step.compose(composed)
        return composed

    def _interpolate_link(self, child: str, stamp: float, tolerance: float) -> Transform:
        link = self._links[child]
        stamps, transforms = link.stamps, link.transforms
        if link.static:
            return transforms[0]
        if stamps[0] < stamp < stamps[-1]:
            next_index = bisect.bisect(stamps, stamp)
            fraction = (stamp - stamps[next_index - 1]) / (
                stamps[next_index] - stamps[next_index - 1]
            )
            return transforms[next_index - 1].interpolate(transforms[next_index], fraction)
        end = 0 if stamp <= stamps[0] else -1
        if (distance := abs(stamp - stamps[end])) > tolerance + _STAMP_EPSILON:
            gap = f"ends {distance:.3f} s before" if end else f"begins {distance:.3f} s after"
            raise NoTransformError(
                f"TF from {child!r} to {link.parent!r} {gap} the message's stamp"
            )
        return transforms[end]


class FrameResolver:
    """Buffers TF messages and looks up the fixed, site and robot frames of the settings."""

    def __init__(self, settings: MessageSettings) -> None:
        self.buffer = TransformBuffer()
        self.fixed_frame = normalize_frame_id(settings.fixed_frame)
        self._site_frame, self._robot_frame = (
            normalize_frame_id(settings.site_frame),
            normalize_frame_id(settings.robot_frame),
        )
        if not self.fixed_frame:
            raise InputError("fixed_frame must name a frame, such as odom")

    def add(self, message: Any, *, static: bool) -> list[str]:
        """Insert a TFMessage and return an error message for each rejected transform."""
        problems = []
        for stamped in message.transforms:
            translation, rotation = stamped.transform.translation, stamped.transform.rotation
            try:
                self.buffer.add(
                    normalize_frame_id(stamped.header.frame_id),
                    normalize_frame_id(stamped.child_frame_id),
                    to_seconds(stamped.header.stamp),
                    Transform(
                        (translation.x, translation.y, translation.z),
                        (rotation.x, rotation.y, rotation.z, rotation.w),
                    ),
                    static=static,
                )
            except InputError as error:
                problems.append(str(error))
        return problems

    def transform_points(
        self, points: Floats, frames: list[str], stamp: float, tolerance: float
    ) -> tuple[Floats, Floats]:
        """Transform (N, 3) points, each in its own frame, to the fixed frame.

        Returns (N, 2) positions and the (N,) yaws of their source frames in the fixed frame.
        """
        positions, yaws = points[:, :2].copy(), np.zeros(len(points))
        unique_frames = set(frames)
        for frame in unique_frames - {self.fixed_frame}:
            transform = self.buffer.lookup(self.fixed_frame, frame, stamp, tolerance)
            rows = np.array(frames) == frame if len(unique_frames) > 1 else slice(None)
            with np.errstate(invalid="ignore", over="ignore"):
                positions[rows] = transform.apply(points[rows])[:, :2]
            yaws[rows] = transform.to_pose().yaw
        return positions, yaws

    def lookup_robot_pose(self, stamp: float) -> Pose | None:
        return self._lookup_pose(
            self.fixed_frame, self._robot_frame, stamp, _ROBOT_TOLERANCE_SECONDS
        )

    def lookup_to_site(self, stamp: float) -> Pose | None:
        return self._lookup_pose(self._site_frame, self.fixed_frame, stamp, SITE_TOLERANCE_SECONDS)

    def lookup_to_fixed(self, frame: str, stamp: float) -> Pose | None:
        """Look up the pose of `frame`, which must change as slowly as the site frame."""
        return self._lookup_pose(
            self.fixed_frame, normalize_frame_id(frame), stamp, SITE_TOLERANCE_SECONDS
        )

    def _lookup_pose(self, target: str, source: str, stamp: float, tolerance: float) -> Pose | None:
        if target == source:
            return IDENTITY
        try:
            return self.buffer.lookup(target, source, stamp, tolerance).to_pose()
        except NoTransformError:
            return None
