import itertools

import numpy as np
import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.core.windows import Windows
from traj_predictor.runtime.model_file import ModelCard
from traj_predictor.training.job import TrainingJob, TrainingSettings

torch = pytest.importorskip("torch")
loop = pytest.importorskip("traj_predictor.training.loop")


def fit_line(checkpoints=None, stop_at=None, scores=None, **settings):
    """Learn y = 3x. Returns the slope, the steps that ran, and the slope at each validation."""
    windows = Windows.from_paths(np.zeros((1, 3, 2)), 2, 0.4)
    training = TrainingSettings(**settings)
    job = TrainingJob(ModelCard("line"), windows, windows, training, checkpoints=checkpoints)
    torch.manual_seed(training.seed)
    line, executed_steps, validated_slopes = torch.nn.Linear(1, 1, bias=False), [], []

    def record_step(step):
        if step == stop_at:
            raise KeyboardInterrupt
        executed_steps.append(step)

    def compute_loss(_):
        x = torch.randn(4, 1)
        return (line(x) - 3 * x).square().mean()

    def validate():
        validated_slopes.append(line.weight.item())
        return next(scores) if scores else abs(validated_slopes[-1] - 3)

    optimizer_spec = loop.OptimizerSpec(line.parameters(), compute_loss, learning_rate=0.2)
    loop.run_training(
        loop.TrainingPlan(line, [optimizer_spec], validate, steps=100, before_step=record_step), job
    )
    return line.weight.item(), executed_steps, validated_slopes


def test_training_converges_and_is_reproducible():
    slope, executed_steps, _ = fit_line()
    assert slope == pytest.approx(3, abs=0.05)
    assert len(executed_steps) == 100
    assert fit_line()[0] == slope != fit_line(seed=1)[0]


def test_best_validation_state_is_restored():
    slope, _, validated_slopes = fit_line(scores=itertools.cycle([5, 1, *[9] * 8]))
    assert slope == validated_slopes[1] != validated_slopes[-1]


def test_interrupted_run_resumes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path, stop_at=37)
    slope, executed_steps, _ = fit_line(tmp_path)
    assert executed_steps[0] == 37
    assert slope == fit_line()[0]
    assert fit_line(tmp_path, seed=1)[1][0] == 0


def test_truncated_checkpoint_restarts_the_run(tmp_path, caplog):
    slope = fit_line(tmp_path)[0]
    (checkpoint,) = tmp_path.iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])
    restarted_slope, executed_steps, _ = fit_line(tmp_path)
    assert (restarted_slope, executed_steps[0]) == (slope, 0)
    assert "is corrupt" in caplog.text


def test_time_limit_ends_the_run(monkeypatch):
    monkeypatch.setattr(loop.time, "monotonic", itertools.count().__next__)
    assert len(fit_line(minutes=0.5)[1]) == 30


def test_divergence_raises_an_error():
    with pytest.raises(InputError, match="diverged"):
        fit_line(scores=itertools.repeat(float("nan")))
