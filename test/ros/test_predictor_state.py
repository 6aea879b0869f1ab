import dataclasses
import threading
import time
from types import SimpleNamespace

import filelock
import numpy as np
import pytest

from traj_predictor.core.errors import ModelError
from traj_predictor.core.forecast import Source
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.wire import Status
from traj_predictor.pipeline import Pipeline
from traj_predictor.ros.predictor.running_error import RunningError
from traj_predictor.ros.predictor.state import PredictorState
from traj_predictor.ros.settings import PredictorSettings

FIELDS = ("items=people,id=name,position=position",)


def raise_model_error(*_):
    raise ModelError("the graph cannot run")


def make_state(**settings):
    return PredictorState(PredictorSettings(fields=FIELDS, tracker_frame="odom", **settings))


def send_tracks(state, now):
    person = SimpleNamespace(name="a", position=(now - 100, 0))
    state.observation_builder.add_tracks(SimpleNamespace(people=[person]), now)
    state.observe(now)
    return state.forecast()


@pytest.mark.parametrize("failing", [["predict"], ["predict", "learn"]])
def test_model_error_gives_degraded_kalman_forecasts(monkeypatch, failing):
    state = make_state(model="general")
    send_tracks(state, 100)

    with monkeypatch.context() as patch:
        for method in failing:
            patch.setattr(state.pipeline.predictor, method, raise_model_error)
        forecast = send_tracks(state, 100.4)
    assert (state.status, state.degraded_reason) == (Status.DEGRADED, "the graph cannot run")
    assert forecast.sources.tolist() == [Source.FALLBACK]
    assert forecast.paths[0, 0, -1, 0] > 2
    send_tracks(state, 100.8)
    assert state.status == Status.OK


@pytest.mark.parametrize(("now", "people"), [(101.0, 1), (103.0, 0), (50.0, 0)])
def test_input_timeout_coasts_until_the_gap_limit_or_a_rewind(now, people):
    state = make_state(model="kalman")
    send_tracks(state, 100)
    assert state.extrapolate(100.4) is None
    forecast = state.extrapolate(now)
    assert (len(forecast), forecast.stamp, state.status) == (people, now, Status.NO_INPUT)


def test_unwritable_site_file_is_reported_and_forecasts_continue(tmp_path):
    directory = tmp_path / "removable"
    directory.mkdir()
    state = make_state(site_frame="odom", site_file=str(directory / "hall.site"))
    for step in range(30):
        send_tracks(state, 100 + 0.4 * step)
    directory.rmdir()
    state.save_site()
    assert "removable" in state.site_errors["file"]
    assert len(send_tracks(state, 112)) == 1
    directory.mkdir()
    state.save_site()
    assert not state.site_errors


def test_missing_site_transform_is_reported(tmp_path):
    state = make_state(site_file=str(tmp_path / "hall.site"))
    assert not state.site_errors
    send_tracks(state, 100)
    assert "no transform from odom to site_frame map" in state.site_errors["frame"]


@pytest.mark.parametrize("site_frame", ["odom", "map"])
def test_parameter_changes_keep_site_memory(site_frame):
    state = make_state(site_frame=site_frame)
    for step in range(30):
        send_tracks(state, 100 + 0.4 * step)
    expected = state.pipeline.predictor.report()["site memory cells"]
    for changes in ({"modes": 3}, {"model": "kalman"}, {"model": "general", "site": "hall"}):
        state.reconfigure(dataclasses.replace(state.settings, **changes))
    assert state.pipeline.predictor.report()["site memory cells"] == expected != "0"


def test_forecasts_continue_while_a_save_is_blocked(tmp_path):
    path = tmp_path / "hall.site"
    state = make_state(site_frame="odom", site_file=str(path))
    for step in range(30):
        send_tracks(state, 100 + 0.4 * step)
    with filelock.FileLock(tmp_path / ".hall.site.lock"):
        state.start_saving_site()
        assert len(send_tracks(state, 112)) == 1
        assert not path.exists()
    state.save_site()
    assert path.exists()
    assert not state.site_errors


def test_running_error_matches_the_analytic_value():
    pipeline, error = Pipeline.load("constant-velocity"), RunningError()
    for stamp in np.arange(40) * 0.4:
        forecast = pipeline.update(stamp, ["a"], [(0.05 * stamp**2, 0)])
        if stamp:
            error.add_forecast(forecast, pipeline.tracks)
    # Under an acceleration a, last-step velocity is off by a * t * (t + step) / 2 after t.
    assert error.compute_means() == pytest.approx((0.24, 0.24), abs=1e-6)


def test_degraded_paths_stay_out_of_walls(monkeypatch):
    state = make_state(model="general", site_frame="odom")
    monkeypatch.setattr(state.pipeline.predictor, "predict", raise_model_error)
    send_tracks(state, 100)
    assert send_tracks(state, 100.4).paths[..., 0].max() > 4
    cells = np.zeros((400, 200), np.int8)
    cells[:, 80:83] = 100
    state.pipeline.set_map(Grid(cells, 0.05, Pose(-1, -10)))
    forecast = send_tracks(state, 100.8)
    assert (state.status, forecast.sources.tolist()) == (Status.DEGRADED, [Source.FALLBACK])
    assert 2.5 < forecast.paths[..., 0].max() < 3
    assert state.extrapolate(101.4).paths[0, 0, 5, 0] < 3


def test_site_model_without_a_transform_is_degraded():
    state = make_state(model="magni-hybrid", site="thor-magni")
    send_tracks(state, 100)
    assert send_tracks(state, 100.4).sources.tolist() == [Source.FALLBACK]
    assert state.status == Status.DEGRADED
    assert "no transform from odom to map" in state.degraded_reason


def test_status_holds_between_the_messages_of_a_slow_tracker():
    state = make_state(model="kalman")
    for now in (100, 102, 104, 106):
        send_tracks(state, now)
    assert state.extrapolate(107.9).positions[0, 0] == pytest.approx(7.9)
    assert state.status == Status.OK
    assert len(state.extrapolate(109)) == 1
    assert state.status == Status.NO_INPUT


def make_wall_map(x):
    return Grid(np.tile([0, 100], (40, 1)).astype(np.int8), 0.5, Pose(x - 0.5, -10))


def wait_for_map(state):
    while state.map_loader.is_loading:
        time.sleep(0.001)
        state.map_loader.apply_prepared_map()


def test_forecasts_use_the_previous_map_until_the_latest_is_prepared(monkeypatch):
    state, may_finish = make_state(model="kalman", site_frame="odom"), threading.Event()
    state.map_loader.submit(lambda: make_wall_map(4))
    wait_for_map(state)
    prepared_walls = []

    def set_map_slowly(predictor, occupancy):
        predictor.wall_x = occupancy.origin.x + 0.5
        assert may_finish.wait(60)
        prepared_walls.append(predictor.wall_x)

    monkeypatch.setattr(type(state.pipeline.predictor), "set_map", set_map_slowly)
    for x in (3.5, 3, 2):
        state.map_loader.submit(lambda x=x: make_wall_map(x))
    send_tracks(state, 100)
    assert 3.5 < send_tracks(state, 100.4).paths[..., 0].max() < 4
    assert not hasattr(state.pipeline.predictor, "wall_x")
    may_finish.set()
    wait_for_map(state)
    assert (prepared_walls, state.pipeline.predictor.wall_x) == ([3.5, 2], 2)
    assert 1.5 < send_tracks(state, 100.8).paths[..., 0].max() < 2


def test_parameter_change_keeps_the_walls_and_reloads_the_map(monkeypatch):
    state = make_state(model="kalman", site_frame="odom")
    state.map_loader.submit(lambda: make_wall_map(4))
    wait_for_map(state)
    monkeypatch.setattr(
        type(state.pipeline.predictor), "set_map", lambda self, grid: setattr(self, "grid", grid)
    )
    send_tracks(state, 100)
    state.map_loader.submit(lambda: make_wall_map(3))
    state.reconfigure(dataclasses.replace(state.settings, modes=2))
    assert send_tracks(state, 100.4).paths[..., 0].max() < 4
    wait_for_map(state)
    assert state.pipeline.predictor.grid.origin.x == 2.5
