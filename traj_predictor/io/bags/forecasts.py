"""Writing tracks, forecasts and markers to a bag, on the topics that the nodes use."""

import math
from typing import Any

import numpy as np

from traj_predictor.core.forecast import Forecast
from traj_predictor.core.grid import Grid
from traj_predictor.core.observation import Observation
from traj_predictor.core.pose import Pose
from traj_predictor.core.timing import is_due
from traj_predictor.io.bags.writing import BagWriter
from traj_predictor.io.messages.markers import (
    MARKERS_TOPIC,
    MarkerBuilder,
    MarkerSettings,
    MarkerSpec,
)
from traj_predictor.io.messages.occupancy import OCCUPANCY_TYPE
from traj_predictor.io.messages.predictions import PREDICTIONS_TYPE
from traj_predictor.io.messages.wire import Status, serialize_forecast, split_seconds
from traj_predictor.io.settings import PREDICTIONS_TOPIC, MessageSettings
from traj_predictor.io.tf_buffer import Transform

_EMPTY_BYTES = np.empty(0, np.uint8)


class ForecastBagWriter:
    """Writes forecasts to a ROS 2 bag. `occupancy`, if given, is written once to /map."""

    def __init__(
        self,
        bag: BagWriter,
        settings: MessageSettings,
        marker_settings: MarkerSettings,
        occupancy: Grid | None = None,
    ) -> None:
        self._bag, self._settings, self._occupancy = bag, settings, occupancy
        self._types: dict[str, Any] = bag.store.types
        self._marker_builder, self._last_marker_stamp = MarkerBuilder(marker_settings), -math.inf

    def write(self, observation: Observation, forecast: Forecast) -> None:
        """Write the tracks, TF and forecast of one frame, and markers at `marker_rate`."""
        bag, stamp, frame = self._bag, forecast.stamp, self._settings.fixed_frame
        if self._occupancy:
            bag.write("/map", stamp, self._make_occupancy_grid(self._occupancy))
            self._occupancy = None
        bag.write_observation(observation, self._settings)
        serialized = serialize_forecast(forecast, frame, Status.OK)
        bag.write_serialized(f"/{PREDICTIONS_TOPIC}", stamp, PREDICTIONS_TYPE, serialized)
        interval = 1 / self._marker_builder.settings.marker_rate
        if stamp < self._last_marker_stamp or is_due(stamp, self._last_marker_stamp, interval):
            self._last_marker_stamp = stamp
            specs = self._marker_builder.build_markers(forecast)
            bag.write(
                f"/{MARKERS_TOPIC}",
                stamp,
                self._make_marker_array(specs, bag.make_header(stamp, frame)),
            )

    def _make_marker_array(self, specs: list[MarkerSpec], header: Any) -> Any:
        types = self._types
        point, vector = types["geometry_msgs/msg/Point"], types["geometry_msgs/msg/Vector3"]
        lifetime = types["builtin_interfaces/msg/Duration"](
            *split_seconds(self._marker_builder.lifetime)
        )
        unused_fields = {
            "frame_locked": False,
            "colors": [],
            "texture_resource": "",
            "texture": types["sensor_msgs/msg/CompressedImage"](
                self._bag.make_header(0, ""), "", _EMPTY_BYTES
            ),
            "uv_coordinates": [],
            "mesh_resource": "",
            "mesh_file": types["visualization_msgs/msg/MeshFile"]("", _EMPTY_BYTES),
            "mesh_use_embedded_materials": False,
        }
        markers = [
            types["visualization_msgs/msg/Marker"](
                header=header,
                ns=spec.namespace,
                id=spec.marker_id,
                type=spec.marker_type,
                action=spec.action,
                pose=self._make_pose(spec.pose, spec.height),
                scale=vector(*spec.scale),
                color=types["std_msgs/msg/ColorRGBA"](*spec.rgba),
                lifetime=lifetime,
                points=[point(x, y, 0.0) for x, y in spec.points],
                text=spec.text,
                **unused_fields,
            )
            for spec in specs
        ]
        return types["visualization_msgs/msg/MarkerArray"](markers)

    def _make_occupancy_grid(self, grid: Grid) -> Any:
        # With stamp 0, an RViz that starts later uses the latest transform.
        header = self._bag.make_header(0, self._settings.site_frame)
        rows, columns = grid.values.shape
        info = self._types["nav_msgs/msg/MapMetaData"](
            header.stamp, grid.cell, columns, rows, self._make_pose(grid.origin, 0.0)
        )
        return self._types[OCCUPANCY_TYPE](header, info, grid.values.astype(np.int8).ravel())

    def _make_pose(self, pose: Pose, height: float) -> Any:
        types = self._types
        return types["geometry_msgs/msg/Pose"](
            types["geometry_msgs/msg/Point"](pose.x, pose.y, height),
            types["geometry_msgs/msg/Quaternion"](*Transform.from_pose(pose).rotation),
        )
