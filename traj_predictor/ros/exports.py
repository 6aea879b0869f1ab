"""Converters from forecasts to Autoware, TEB, mpc_planner and nav_msgs messages."""

import itertools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from geometry_msgs.msg import Point32, Pose, PoseStamped
from nav_msgs.msg import Path
from std_msgs.msg import Header

from traj_predictor.core.arrays import Floats
from traj_predictor.core.forecast import Forecast, Source
from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.planning.single_mode import compute_mean_velocities, merged_modes
from traj_predictor.ros.messages import make_duration, make_header
from traj_predictor.ros.plumbing.running import import_messages
from traj_predictor.ros.settings import ExportSettings

_HEIGHT_METRES = 1.7
_LABELS_BY_AUTOWARE_CLASS = {
    "UNKNOWN": "robot agv amr",
    "CAR": "car vehicle van forklift cart",
    "TRUCK": "truck",
    "BUS": "bus",
    "TRAILER": "trailer",
    "MOTORCYCLE": "motorcycle motorbike",
    "BICYCLE": "bicycle bike biker cyclist scooter skater",
}
_AUTOWARE_CLASS_BY_LABEL = {
    label: name for name, labels in _LABELS_BY_AUTOWARE_CLASS.items() for label in labels.split()
}

# TEB assumes constant velocity, so it receives the mean predicted velocity over this horizon.
_TEB_LOOKAHEAD_SECONDS = 2.0


class Exporter(ABC):
    """Converts forecasts to messages of the type `type_name` in `package`."""

    name: ClassVar[str]
    """The name of the output topic, and of the parameter that enables it."""
    package: ClassVar[str]
    type_name: ClassVar[str]
    queue_depth: ClassVar[int] = 1

    def __init__(self, settings: ExportSettings) -> None:
        self.settings = settings
        self.message_module = import_messages(self.package, self.name)
        self.message_type = getattr(self.message_module, self.type_name)
        self._numeric_ids: dict[str, int] = {}

    @abstractmethod
    def build_messages(self, forecast: Forecast, header: Header) -> list[Any]:
        """Return the messages for `forecast`, which must be advanced to the current time."""

    def select_people(self, forecast: Forecast) -> Forecast:
        """Drop hidden people below `min_existence`. A detected person is always exported."""
        is_likely = forecast.existence_probabilities >= self.settings.min_existence
        return forecast.take(np.flatnonzero(is_likely | (forecast.sources != Source.COASTING)))

    def assign_numeric_ids(self, ids: Sequence[str]) -> list[int]:
        """Map track ids to small integers that are stable for the lifetime of each track."""
        retained = {
            track_id: self._numeric_ids[track_id]
            for track_id in ids
            if track_id in self._numeric_ids
        }
        unused_ids = itertools.filterfalse(set(retained.values()).__contains__, itertools.count())
        self._numeric_ids = {
            track_id: retained[track_id] if track_id in retained else next(unused_ids)
            for track_id in ids
        }
        return [self._numeric_ids[track_id] for track_id in ids]


def _compute_yaws(vectors: Floats) -> Floats:
    yaws: Floats = np.arctan2(vectors[..., 1], vectors[..., 0])
    return yaws


def _compute_paths_with_yaws(forecast: Forecast) -> tuple[Floats, Floats]:
    """Return (N, K, T + 1, 2) paths, prefixed with the current position, and their yaws."""
    paths = forecast.at(np.append(0, forecast.times))[0]
    return paths, _compute_yaws(np.gradient(paths, axis=2))


def _make_poses(points: Floats, yaws: Floats) -> list[Pose]:
    poses = []
    for values in np.column_stack([points, np.sin(yaws / 2), np.cos(yaws / 2)]).tolist():
        pose = Pose()
        pose.position.x, pose.position.y, pose.orientation.z, pose.orientation.w = values
        poses.append(pose)
    return poses


def _make_step_headers(stamps: Floats, frame: str) -> list[Header]:
    return [make_header(stamp, frame) for stamp in stamps.tolist()]


def _make_path(
    header: Header, pose_headers: Sequence[Header], points: Floats, yaws: Floats
) -> Path:
    poses = zip(pose_headers, _make_poses(points, yaws), strict=True)
    return Path(header=header, poses=[PoseStamped(header=step, pose=pose) for step, pose in poses])


class AutowareExporter(Exporter):
    """Exports each person as an Autoware PredictedObject with one path per mode."""

    name, package, type_name = "autoware_objects", "autoware_perception_msgs", "PredictedObjects"

    def select_people(self, forecast: Forecast) -> Forecast:
        """Keep everyone, because the message has an existence probability."""
        return forecast

    def build_messages(self, forecast: Forecast, header: Header) -> list[Any]:
        step = make_duration(forecast.times[0])
        paths, yaws = _compute_paths_with_yaws(forecast)
        velocities = compute_mean_velocities(forecast, forecast.times[0])
        poses = _make_poses(forecast.positions, _compute_yaws(velocities))

        objects = []
        for row, track_id in enumerate(forecast.ids):
            predicted_object = self._make_object(
                track_id, forecast.labels[row], float(forecast.radii[row])
            )
            predicted_object.existence_probability = float(forecast.existence_probabilities[row])
            kinematics = predicted_object.kinematics
            kinematics.initial_pose_with_covariance.pose = poses[row]
            # Autoware's twist is in the object's own frame.
            twist = kinematics.initial_twist_with_covariance.twist
            twist.linear.x = float(np.hypot(*velocities[row]))
            kinematics.predicted_paths = [
                self.message_module.PredictedPath(
                    path=_make_poses(paths[row, mode], yaws[row, mode]),
                    time_step=step,
                    confidence=probability,
                )
                for mode, probability in enumerate(forecast.probabilities[row].tolist())
                if probability
            ]
            objects.append(predicted_object)
        return [self.message_type(header=header, objects=objects)]

    def _make_object(self, track_id: str, label: str, radius: float) -> Any:
        predicted_object = self.message_module.PredictedObject()
        predicted_object.object_id.uuid = list(_make_uuid(track_id).bytes)
        classes = self.message_module.ObjectClassification
        class_id = getattr(classes, _AUTOWARE_CLASS_BY_LABEL.get(label.casefold(), "PEDESTRIAN"))
        predicted_object.classification = [classes(label=class_id, probability=1.0)]
        predicted_object.shape.type = predicted_object.shape.CYLINDER
        size = predicted_object.shape.dimensions
        size.x, size.y, size.z = 2 * radius, 2 * radius, _HEIGHT_METRES
        return predicted_object


def _make_uuid(track_id: str) -> uuid.UUID:
    """Parse `track_id` as a UUID, which preserves ids from Autoware's tracker, or else hash it."""
    try:
        return uuid.UUID(track_id)
    except ValueError:
        return uuid.uuid5(uuid.NAMESPACE_OID, track_id)


class BestPathExporter(Exporter):
    """Exports each person's most probable mode as a nav_msgs/Path.

    A Path has no id, so each person gets one message. An empty forecast gives one empty Path.
    """

    name, package, type_name = "best_paths", "nav_msgs", "Path"
    queue_depth = MAX_PEOPLE

    def build_messages(self, forecast: Forecast, header: Header) -> list[Any]:
        paths, yaws = _compute_paths_with_yaws(forecast)
        pose_headers = _make_step_headers(
            forecast.stamp + np.append(0, forecast.times), header.frame_id
        )
        best_modes = zip(paths[:, 0], yaws[:, 0], strict=True)
        messages = [_make_path(header, pose_headers, *mode) for mode in best_modes]
        return messages or [self.message_type(header=header)]


class MpcExporter(Exporter):
    """Exports each person as a single-mode Gaussian obstacle for mpc_planner.

    mpc_planner asserts that there is one mode, and reads steps by index instead of by stamp.
    """

    name, package, type_name = "mpc_obstacles", "mpc_planner_msgs", "ObstacleArray"

    def build_messages(self, forecast: Forecast, header: Header) -> list[Any]:
        times = np.arange(1, self.settings.mpc_steps + 1) * self.settings.mpc_step
        pose_headers = _make_step_headers(forecast.stamp + times, header.frame_id)
        means, covariances = merged_modes(forecast, times)
        variances, axes = np.linalg.eigh(covariances)
        deviations, major_axis_yaws = np.sqrt(variances.clip(min=0)), _compute_yaws(axes[..., 1])
        poses = _make_poses(forecast.positions, _compute_yaws(means[:, 0] - forecast.positions))

        obstacles = []
        for row, obstacle_id in enumerate(self.assign_numeric_ids(forecast.ids)):
            gaussian = self.message_module.Gaussian(
                mean=_make_path(header, pose_headers, means[row], major_axis_yaws[row]),
                major_semiaxis=deviations[row, :, 1].tolist(),
                minor_semiaxis=deviations[row, :, 0].tolist(),
            )
            obstacles.append(
                self.message_module.ObstacleGMM(
                    id=obstacle_id, pose=poses[row], gaussians=[gaussian], probabilities=[1.0]
                )
            )
        return [self.message_type(header=header, obstacles=obstacles)]


class TebExporter(Exporter):
    """Exports each person as a moving circular obstacle for TEB."""

    name, package, type_name = "teb_obstacles", "costmap_converter_msgs", "ObstacleArrayMsg"

    def build_messages(self, forecast: Forecast, header: Header) -> list[Any]:
        people = zip(
            self.assign_numeric_ids(forecast.ids),
            forecast.positions.tolist(),
            forecast.radii.tolist(),
            compute_mean_velocities(forecast, _TEB_LOOKAHEAD_SECONDS).tolist(),
            strict=True,
        )
        obstacles = []
        for obstacle_id, (x, y), radius, velocity in people:
            obstacle = self.message_module.ObstacleMsg(header=header, id=obstacle_id, radius=radius)
            obstacle.polygon.points = [Point32(x=x, y=y)]
            linear = obstacle.velocities.twist.linear
            linear.x, linear.y = velocity
            obstacles.append(obstacle)
        return [self.message_type(header=header, obstacles=obstacles)]
