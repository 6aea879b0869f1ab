"""The Python names, keywords and members that the manual and examples of 0.1.0 show."""

import dataclasses
import inspect
import pkgutil
import sys
import textwrap

import numpy as np
import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.evaluation.replayed import evaluate
from traj_predictor.io.recordings import open_recording
from traj_predictor.models.predictor import Predictor, Samples
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import Pipeline
from traj_predictor.planning import sampling
from traj_predictor.planning.contact import Contact
from traj_predictor.planning.risk import collision_risk, cumulative_risk
from traj_predictor.simulation.workshop import WorkshopSettings, layout_of, simulate

NAMES = {
    "cli.reference": "__name__",
    "core.forecast": "Forecast Source.MODEL Source.FALLBACK Source.COASTING",
    "core.planar": "to_complex to_xy",
    "core.settings": "Settings setting",
    "core.windows": "Windows",
    "evaluation.replayed": "evaluate compare",
    "io.datasets.atc": "open_hour",
    "io.datasets.thor_magni": "split",
    "io.messages.predictions": "forecast_of",
    "io.messages.trackers": "Adapter",
    "io.recordings": "open_recording read_rows",
    "io.settings": "FORMATS",
    "models.forecaster": "Forecaster",
    "planning.costmap": "cost_grid",
    "planning.single_mode": "merged_modes",
    "ros.settings": "FeedSettings",
    "site.maps.routes": "simulate_routes",
    "tracks.tracks": "Tracks.observe Tracks.windows",
    "training.train": "train_model finalised",
    "networks.network": "Network",
    "ros.feed": "Feed.is_ok Feed.current",
    "ros.messages": "now_of",
    "ros.plumbing.parameters": "declare_settings",
    "ros.plumbing.running": "REPEAT_SECONDS await_delivery run_node steady_timer",
}
REQUIREMENTS = {
    "networks.network": "torch",
    **dict.fromkeys(
        ["ros.feed", "ros.messages", "ros.plumbing.parameters", "ros.plumbing.running"],
        "traj_predictor.msg",
    ),
}
PREDICTOR_MEMBERS = """
    settings_type features trainer needs_training min_history in_site_frame learning_steps memory
    placement card compute on_gpu gpu_fault is_tied_to_site predict learn forget set_map
    site_visits report network run inputs
"""
CARD_FIELDS = (
    "kind features window settings labels actions site spread spread_growth training scores"
)
METRICS = """
    ade fde min_ade min_fde joint_ade joint_fde nll coverage collision_rate true_collision_rate
    fallback_share
"""
PLUGIN = """
    import numpy as np

    from traj_predictor.core.planar import to_complex, to_xy
    from traj_predictor.models.predictor import Predictor, Samples

    class Stationary(Predictor):
        needs_training = False

        def __init__(self, model, compute):
            super().__init__(model, compute)

        def predict(self, windows, modes):
            present = to_complex(windows.history)[:, -1, None, None]
            paths = present * np.ones(self.card.window.horizon)
            return Samples(to_xy(paths), np.ones((len(windows), 1)))
"""


def list_missing_members(instance, names):
    return [name for name in names.split() if not hasattr(instance, name)]


@pytest.fixture
def forecast(load_with_history):
    return load_with_history("kalman").forecast()


@pytest.mark.parametrize("module", NAMES)
def test_names_resolve(module):
    if module in REQUIREMENTS:
        pytest.importorskip(REQUIREMENTS[module])
    for name in NAMES[module].split():
        assert pkgutil.resolve_name(f"traj_predictor.{module}:{name}") is not None


def test_pipeline_accepts_keywords(tmp_path):
    pipeline = Pipeline.load(
        model="general",
        modes=2,
        device="cpu",
        threads=1,
        learn_site=True,
        site="hall",
        site_file=str(tmp_path / "hall.site"),
        label_profiles=["tugger: radius=0.9, top_speed=5, predictor=kalman"],
    )
    pipeline.set_map(occupancy=Grid(values=np.zeros((9, 9), np.int8), cell=1.0))
    keywords = {
        "ids": ["a", "b"],
        "positions": [[1, 1], [np.nan, 0]],
        "labels": ["tugger", ""],
        "actions": ["", ""],
        "confidences": [1, 1],
        "observed": [True, True],
        "headings": [0, 0],
        "robot": (5, 5, 0),
        "to_site": (0, 0, 0),
    }
    pipeline.observe(stamp=0.0, **keywords)
    assert pipeline.update(stamp=0.4, **keywords).radii.tolist() == [0.9]
    assert pipeline.forecast(stamp=0.5, modes=1).stamp == 0.5
    assert sum(pipeline.tracks.drops.values()) == 2
    assert pipeline.predictor.report()["device"] == "cpu"
    assert pipeline.save_site() == (tmp_path / "hall.site").exists()
    pipeline.reset()
    assert pipeline.forecast().ids == []


def test_malformed_call_raises_input_error():
    assert issubclass(InputError, ValueError)
    with pytest.raises(InputError):
        Pipeline.load("kalman").update(0.0, ["a", "b"], [[0, 0]])


def test_forecast_members_keep_shapes(load_with_history, fixture_directory):
    forecast = load_with_history(fixture_directory / "models/hybrid.model").forecast()
    expected = {
        "stamp": (),
        **dict.fromkeys(["ids", "labels", "radii", "sources"], (3,)),
        "positions": (3, 2),
        "times": (12,),
        "paths": (3, 3, 12, 2),
        "probabilities": (3, 3),
        "covariances": (3, 3, 12, 2, 2),
    }
    assert {name: np.shape(getattr(forecast, name)) for name in expected} == expected
    paths, covariances = forecast.at(np.array([0.5, 1.0]))
    assert (paths.shape, covariances.shape) == ((3, 3, 2, 2), (3, 3, 2, 2, 2))


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("smemo", {"influencers", "influence"}),
        ("mggan", {"clusters"}),
        ("action-conditioned", {"actions"}),
    ],
)
def test_extras_keep_keys(kind, keys, load_with_history, fixture_directory):
    pipeline = load_with_history(fixture_directory / f"models/{kind}.model")
    assert keys <= set(pipeline.forecast().extras)


def test_predictor_keeps_members(fixture_directory):
    predictor = Pipeline.load(fixture_directory / "models/hybrid.model").predictor
    assert isinstance(predictor, pkgutil.resolve_name(f"{Predictor.__module__}:NeuralPredictor"))
    assert not list_missing_members(predictor, PREDICTOR_MEMBERS)
    assert not list_missing_members(predictor.card, CARD_FIELDS)
    assert list(inspect.signature(Predictor.predict).parameters) == ["self", "windows", "modes"]
    fields = [field.name for field in dataclasses.fields(Samples)]
    assert fields[:5] == ["paths", "weights", "covariances", "extras", "declined"]


def test_plugin_loads_through_entry_point(tmp_path, monkeypatch, load_with_history):
    (tmp_path / "stationary.py").write_text(textwrap.dedent(PLUGIN))
    metadata = tmp_path / "stationary-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: stationary\nVersion: 1\n")
    entry_points = "[traj_predictor.predictors]\nstationary = stationary:Stationary\n"
    (metadata / "entry_points.txt").write_text(entry_points)
    monkeypatch.syspath_prepend(tmp_path)
    forecast = load_with_history("stationary").forecast()
    del sys.modules["stationary"]
    np.testing.assert_allclose(forecast.paths[:, 0, -1], forecast.positions, atol=1e-6)


def test_model_names_load(released_names):
    for name in released_names["models"].split():
        assert find_model(name).card.window.horizon == 12


def test_kind_settings_keep_choices(released_names, fixture_directory):
    for kind, settings in released_names["choices"].items():
        predictor = Pipeline.load(fixture_directory / f"models/{kind}.model").predictor
        fields = {field.name: field for field in dataclasses.fields(predictor.settings_type)}
        for name, choices in settings.items():
            assert set(choices.split()) <= set(fields[name].metadata["choices"]), (kind, name)


def test_scores_keep_members(fixture_directory):
    scores = evaluate(find_model("kalman"), [open_recording(fixture_directory / "workshop.mcap")])
    assert set(METRICS.split()) <= set(scores.summary())
    assert (scores + scores).summary()["ade"] == pytest.approx(scores.summary()["ade"])
    assert "ade" in scores.by_horizon()[0]


@pytest.mark.parametrize(("function", "shape"), [(collision_risk, (1,)), (cumulative_risk, (1, 2))])
def test_risk_functions_accept_keywords(function, shape, forecast):
    paths, times = forecast.paths[0, :1, :2], forecast.times[:2]
    risks = function(forecast, paths, times, robot_radius=0.3, contact=Contact.STANDING)
    assert risks.shape == shape
    assert risks.min() > 0.5


def test_sampling_planner_keeps_interface(forecast):
    settings = sampling.PlannerSettings(robot_radius=0.3, robot_speed=1, patience=1)
    assert settings.goal_tolerance > 0
    robot = sampling.Robots(np.array([-50 + 0j]), np.array([0.0]), np.array([1.0]))
    hazard = sampling.forecast_hazard(forecast, settings.robot_radius)
    best = sampling.plan(robot, np.array([-40 + 0j]), hazard, np.array([40.0]), settings)
    assert best.speeds[0, 0] == pytest.approx(1)
    assert best.yaws[0, 0] / sampling.STEP_SECONDS == pytest.approx(0)


def test_workshop_accepts_keywords():
    settings = WorkshopSettings(duration=2, rate=5, people=2, roles=(), noise=0, seed=1, layout=3)
    assert len(next(iter(simulate(settings))).ids) == 2
    assert isinstance(layout_of(settings).occupancy, Grid)
