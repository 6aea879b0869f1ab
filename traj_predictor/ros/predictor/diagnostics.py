"""Builds the predictor's status for /diagnostics."""

import statistics
import time
from collections import Counter

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue

from traj_predictor.core.forecast import Forecast, Source
from traj_predictor.io.messages.wire import Status
from traj_predictor.ros.predictor.inputs import InputSubscriptions
from traj_predictor.ros.predictor.running_error import ERROR_HORIZON_SECONDS
from traj_predictor.ros.predictor.state import PredictorState

# One time step of the shipped models: the first point of an older forecast is in the past.
_MAX_STAMP_AGE_SECONDS = 0.4


class DiagnosticsReporter:
    """Accumulates statistics over one reporting period. `build_status` starts the next period."""

    def __init__(self, state: PredictorState, inputs: InputSubscriptions) -> None:
        self._state, self._inputs = state, inputs
        self._drops = self._count_drops()
        self._person_count = 0
        self._start_period()

    def count_message(self) -> None:
        self._message_count += 1

    def record_forecast(self, forecast: Forecast, latency: float, now: float) -> None:
        self._latencies.append(latency)
        self._ages.append(now - forecast.stamp)
        self._person_count = len(forecast)
        self._forecast_count += len(forecast)
        self._fallback_count += forecast.sources.tolist().count(Source.FALLBACK)

    def build_status(self, now: float) -> DiagnosticStatus:
        drops = self._count_drops()
        level, message = self._compute_summary(drops - self._drops)
        values = self._collect_values(now) | {
            f"dropped: {reason}": str(count) for reason, count in drops.items()
        }
        self._drops = drops
        self._start_period()
        pairs = [KeyValue(key=key, value=value) for key, value in values.items()]
        return DiagnosticStatus(level=level, message=message, values=pairs)

    def _start_period(self) -> None:
        self._period_start_time = time.monotonic()
        self._initial_skipped_count = self._inputs.skipped_count
        self._message_count = self._forecast_count = self._fallback_count = 0
        self._latencies: list[float] = []
        self._ages: list[float] = []

    def _count_drops(self) -> Counter[str]:
        inputs = self._inputs
        return self._state.drops + Counter(
            overload=inputs.skipped_count, unreadable=inputs.unreadable_count
        )

    def _compute_summary(self, new_drops: Counter[str]) -> tuple[bytes, str]:
        state, inputs, builder = self._state, self._inputs, self._state.observation_builder
        if state.status in (Status.NO_INPUT, Status.NO_TRANSFORM):
            return DiagnosticStatus.ERROR, self._describe_missing_input(new_drops)
        if state.degraded_reason:
            return DiagnosticStatus.WARN, f"using the Kalman filter: {state.degraded_reason}"
        if fault := state.pipeline.predictor.gpu_fault:
            return DiagnosticStatus.WARN, f"using the CPU: {fault}"
        if problem := inputs.problem or builder.problem or state.map_loader.problem:
            return DiagnosticStatus.WARN, problem
        if state.site_errors:
            return DiagnosticStatus.WARN, "; ".join(state.site_errors.values())
        if self._ages and abs(age := statistics.median(self._ages)) > _MAX_STAMP_AGE_SECONDS:
            return DiagnosticStatus.WARN, (
                f"tracks are stamped {'behind' if age > 0 else 'ahead of'} this node's clock; "
                "check use_sim_time, clock synchronization and the tracker's latency"
            )
        if new_drops:
            return DiagnosticStatus.WARN, f"dropping input: {', '.join(sorted(new_drops))}"
        return DiagnosticStatus.OK, "forecasting" if self._person_count else "no people tracked"

    def _describe_missing_input(self, new_drops: Counter[str]) -> str:
        builder = self._state.observation_builder
        if builder.problem and (self._message_count or builder.no_transform):
            return builder.problem
        if self._message_count and new_drops.keys() & {"duplicate stamp", "out of order"}:
            return f"the stamps on {self._inputs.tracks.name} do not advance; check the tracker"
        return self._inputs.describe_missing_tracks()

    def _collect_values(self, now: float) -> dict[str, str]:
        state, tracks = self._state, self._inputs.tracks
        message_count = (
            self._message_count + self._inputs.skipped_count - self._initial_skipped_count
        )
        period = time.monotonic() - self._period_start_time
        values = {
            "model": state.settings.model,
            "status": state.status.name.lower(),
            "topic": f"{tracks.name} {tracks.type_name}".strip(),
            "input rate (Hz)": f"{message_count / period:.1f}",
        }
        if np.isfinite(stamp := state.pipeline.tracks.stamp):
            values["input age (s)"] = f"{now - stamp:.3f}"
        if self._latencies:
            values["people"] = str(self._person_count)
            values["latency, median (ms)"] = f"{1000 * statistics.median(self._latencies):.2f}"
            values["latency, worst (ms)"] = f"{1000 * max(self._latencies):.2f}"
            values["fallback share"] = f"{self._fallback_count / max(self._forecast_count, 1):.2f}"
        if errors := state.running_error.compute_means():
            title = f"error {ERROR_HORIZON_SECONDS:g} s ahead"
            values[f"{title} (m)"] = f"{errors[0]:.3f}"
            values[f"{title}, constant velocity (m)"] = f"{errors[1]:.3f}"
        if problem := state.map_loader.problem:
            values["map"] = problem
        if unmatched := state.observation_builder.unmatched_class_ids:
            values["class ids with no track"] = ", ".join(unmatched)
        if state.settings.site_file:
            values["site file"] = self._describe_site_file()
        return values | state.pipeline.predictor.report()

    def _describe_site_file(self) -> str:
        state = self._state
        if not state.pipeline.memory_session.has_owner:
            return f"unused: {state.settings.model} has no site memory"
        if not state.settings.learn_site:
            return "read only: learn_site is false"
        return "; ".join(state.site_errors.values()) or "ok"
