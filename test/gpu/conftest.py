"""These tests always run on a fake CUDA device, and also on a real GPU if there is one."""

import pytest


@pytest.fixture
def fake_gpu():
    pytest.importorskip("torch")
    from support.fake_gpu import FakeGpu

    with FakeGpu().install() as gpu:
        yield gpu


@pytest.fixture(params=["fake", "real"])
def gpu(request):
    if request.param == "fake":
        request.getfixturevalue("small_graphs")
    elif not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no CUDA GPU")
    return request.param


@pytest.fixture
def small_graphs(fake_gpu, monkeypatch):
    """The fake GPU is slow, so it captures graphs for up to 32 people only, and warms up once."""
    monkeypatch.setattr("traj_predictor.runtime.cuda_backend.MAX_PEOPLE", 32)
    monkeypatch.setattr("traj_predictor.predictors.navmap.cuda_rollout.MAX_PEOPLE", 32)
    monkeypatch.setattr("traj_predictor.runtime.cuda_backend._WARM_UP_RUNS", 1)
    monkeypatch.setattr("traj_predictor.runtime.cuda_backend.gc", type("gc", (), {"collect": int}))
    return fake_gpu
