"""Node that republishes predictions in the message types of other planners."""

from rclpy.node import Node

from traj_predictor.core.errors import InputError
from traj_predictor.core.forecast import Forecast
from traj_predictor.ros.exports import AutowareExporter, BestPathExporter, MpcExporter, TebExporter
from traj_predictor.ros.feed import Feed
from traj_predictor.ros.messages import make_header, now_of
from traj_predictor.ros.plumbing.parameters import declare_settings
from traj_predictor.ros.plumbing.running import await_delivery, run_node, steady_timer
from traj_predictor.ros.settings import ExportSettings, ExportSwitches
from traj_predictor.ros.watchdog import make_empty_forecast

_EXPORTER_TYPES = (AutowareExporter, TebExporter, MpcExporter, BestPathExporter)
_REFRESH_SECONDS = 0.2


class ExportNode(Node):
    """Republishes periodically: TEB and mpc_planner keep the last message and ignore its stamp."""

    def __init__(self) -> None:
        super().__init__("export_node")
        settings = declare_settings(self, ExportSettings)
        if not settings.exports:
            raise InputError(
                f"no export is enabled; set any of: {', '.join(ExportSwitches.get_names())}"
            )
        exporters = [
            exporter(settings) for exporter in _EXPORTER_TYPES if getattr(settings, exporter.name)
        ]
        self._export_publishers = {
            exporter: self.create_publisher(
                exporter.message_type, exporter.name, exporter.queue_depth
            )
            for exporter in exporters
        }
        self._feed = Feed(self, settings, self._refresh)
        self._timer = steady_timer(self, _REFRESH_SECONDS, self._refresh)

    def destroy_node(self) -> None:
        self._publish(make_empty_forecast(now_of(self), self._feed.forecast.times))
        for publisher in self._export_publishers.values():
            await_delivery(publisher)
        super().destroy_node()

    def _refresh(self) -> None:
        self._publish(self._feed.current())
        self._timer.reset()

    def _publish(self, forecast: Forecast) -> None:
        header = make_header(forecast.stamp, self._feed.frame)
        for exporter, publisher in self._export_publishers.items():
            if publisher.get_subscription_count():
                for message in exporter.build_messages(exporter.select_people(forecast), header):
                    publisher.publish(message)


def main() -> None:
    run_node(ExportNode)
