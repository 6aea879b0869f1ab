"""Every network trains on a GPU, and its GPU outputs match its CPU outputs."""

import dataclasses

import numpy as np
import pytest

from traj_predictor.core.windows import WindowSettings
from traj_predictor.models.predictor import NeuralPredictor, make_synthetic_crowd
from traj_predictor.models.registry import list_kinds, load_predictor, resolve_predictor_class
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.runtime.model_file import ModelCard
from traj_predictor.simulation.workshop import WorkshopSettings, simulate
from traj_predictor.tracks.replay import cut_windows
from traj_predictor.training.job import TrainingSettings
from traj_predictor.training.train import train_model

torch = pytest.importorskip("torch")

WINDOW = WindowSettings(history=4, horizon=4)
NEURAL = [
    kind for kind in list_kinds() if issubclass(resolve_predictor_class(kind), NeuralPredictor)
]
FAST_SETTINGS = {"cluster-conditioned": {"clusters": 3}}
VARIANTS = [
    *((kind, {}) for kind in NEURAL),
    ("hybrid", {"position": True}),
    ("observable-class", {"architecture": "gan", "position": True, "head_orientation": True}),
    ("action-conditioned", {"derive": "segments", "segment_classes": 3}),
    ("cluster-conditioned", {"ranking": "neighbours", "reweighting": "wL2+wB"}),
    ("smemo", {"explainable": True}),
    ("smemo", {"variant": "state-pooling", "position": True}),
]


@pytest.fixture(scope="module")
def windows():
    return cut_windows(simulate(WorkshopSettings(duration=16, rate=5, people=6)), WINDOW)


@pytest.mark.parametrize(("kind", "settings"), VARIANTS, ids=str)
def test_gpu_training_runs_and_padded_graphs_match_the_cpu(
    kind, settings, windows, gpu, monkeypatch
):
    monkeypatch.setattr("traj_predictor.predictors.common.motion_dataset._MIN_ROWS", 1)
    settings = FAST_SETTINGS.get(kind, {}) | settings
    training = TrainingSettings(device="cuda", steps=2)
    model = train_model(kind, windows, windows, settings, training, window=WINDOW)
    cpu, cuda = load_predictor(model), load_predictor(model, ComputeSettings(device="cuda"))
    # Several scenes, then one; shrinking within a bucket; a full bucket; and past the largest.
    for person_count in (30, 17, 16, 1, 3000 if gpu == "real" else 40):
        crowd = windows.drop_future().take(np.sort(np.arange(30, 30 + person_count) % len(windows)))
        crowd = dataclasses.replace(crowd, scenes=crowd.scenes * (person_count != 17))
        inputs = cpu.inputs(model.card, crowd, 5)
        expected, actual = cpu.run(inputs), cuda.run(inputs)
        assert actual.keys() == expected.keys()
        for name, values in expected.items():
            assert actual[name].dtype == values.dtype
            np.testing.assert_allclose(
                actual[name], values, atol=2e-3 if gpu == "real" else 1e-4, rtol=1e-4
            )
    assert cuda.placement.summary == "cuda"


@pytest.mark.parametrize("kind", NEURAL)
def test_forward_has_no_host_synchronization_or_second_device(kind):
    """Uses torch's FakeTensorMode, independently of `FakeGpu`, with the meta device as the GPU."""
    from torch._subclasses.fake_tensor import FakeTensorMode

    from traj_predictor.runtime.torch_backend import build_network

    predictor = resolve_predictor_class(kind)
    settings = predictor.settings_type(**FAST_SETTINGS.get(kind, {})).as_dict()
    card = ModelCard(kind, window=WINDOW, settings=settings, labels=("a",), actions=("b",))
    arrays = predictor.inputs(card, make_synthetic_crowd(WINDOW, 3), 5)
    inputs = {name: torch.tensor(array, device="meta") for name, array in arrays.items()}
    network = build_network(card, predictor.network).eval().to("meta")
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, torch.no_grad():
        outputs = network(**{name: mode.from_tensor(values) for name, values in inputs.items()})
    assert {(values.device.type, len(values)) for values in outputs.values()} == {("meta", 3)}
