"""Error against minutes of site memory, for a model that was not trained on THÖR-MAGNI."""

import functools
import operator
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from traj_predictor.benchmarks.recipes import HYBRID_RECIPES, get_recipe_model
from traj_predictor.benchmarks.splits import list_magni_runs
from traj_predictor.benchmarks.study import Study, TrainingStudySettings
from traj_predictor.core.observation import Observation
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.replayed import evaluate
from traj_predictor.evaluation.scoring import Scores
from traj_predictor.io.datasets.thor_magni import Run
from traj_predictor.io.recordings import open_recording
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import Model

_MODEL = "never-saw-magni"
_Observations = list[Observation]


@dataclass(frozen=True)
class SiteMemorySettings(TrainingStudySettings):
    part: str = setting("test", "The runs to score.", choices=("test", "validation"))
    model: str = setting("", "A model to use instead of the one that this study trains.")
    minutes: tuple[str, ...] = setting(
        ("0", "1", "2", "4", "8", "16"), "Minutes learned beforehand."
    )


def run(settings: SiteMemorySettings) -> Iterator[Table]:
    model = (
        find_model(settings.model)
        if settings.model
        else get_recipe_model(settings, "hybrid-models", _MODEL, HYBRID_RECIPES[_MODEL])
    )
    runs = {
        Run.from_path(path): path
        for part in ("train", "validation", "test")
        for path in list_magni_runs(settings, part)
    }
    cases = [
        (
            _read_observations(runs[target]),
            [_read_observations(runs[other]) for other in _list_earlier_runs(target, runs)],
        )
        for target in map(Run.from_path, list_magni_runs(settings, settings.part))
        if target.number == 2
    ]
    baseline = evaluate(find_model("constant-velocity"), [scored for scored, _ in cases])
    minutes = [float(text) for text in settings.minutes]
    gains = {
        name: [
            _compute_gain(model, cases, 60 * duration, baseline, learn=learn)
            for duration in minutes
        ]
        for name, learn in (("then frozen", False), ("and counting on", True))
    }
    _plot_gains(minutes, gains, settings.prepare_output_path("site-memory.png"))
    yield Table(
        f"One-path ADE under constant velocity's, THÖR-MAGNI {settings.part} runs",
        ["Minutes counted first", *settings.minutes],
        [[name, *(f"{gain:.1%}" for gain in row)] for name, row in gains.items()],
        f"The second run of each scenario, {baseline.summary()['windows']:,} windows. What is "
        "counted is the end of that scenario's earlier runs.",
    )


def _list_earlier_runs(target: Run, runs: Iterable[Run]) -> list[Run]:
    return sorted(other for other in runs if other.scenario == target.scenario and other < target)


def _read_observations(path: Path) -> _Observations:
    return list(open_recording(path))


def _compute_gain(
    model: Model,
    cases: Sequence[tuple[_Observations, list[_Observations]]],
    seconds: float,
    baseline: Scores,
    *,
    learn: bool,
) -> float:
    scores = []
    for scored, earlier in cases:
        with tempfile.TemporaryDirectory() as directory:
            pipeline_settings = PipelineSettings(
                modes=1, learn_site=learn, site_file=f"{directory}/counted"
            )
            learner = Pipeline(
                load_predictor(model), PipelineSettings(site_file=pipeline_settings.site_file)
            )
            for observations in _take_last_seconds(earlier, seconds):
                learner.reset()
                for observation in observations:
                    learner.take_in(observation)
            learner.save_site()
            scores.append(evaluate(model, [scored], pipeline_settings))
    return 1 - functools.reduce(operator.add, scores).summary()["ade"] / baseline.summary()["ade"]


def _take_last_seconds(runs: Sequence[_Observations], seconds: float) -> list[_Observations]:
    selected = []
    for observations in reversed(runs):
        start = observations[-1].stamp - seconds
        selected.append([observation for observation in observations if observation.stamp > start])
        seconds = observations[0].stamp - start
    return selected[::-1]


def _plot_gains(minutes: Sequence[float], gains: dict[str, list[float]], path: Path) -> None:
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, row in gains.items():
        axes.plot(minutes, [1 - gain for gain in row], marker="o", label=f"counted, {name}")
    axes.axhline(1, color="grey", linestyle="--", label="constant velocity")
    axes.set(xlabel="Minutes on site beforehand", ylabel="ADE over constant velocity's")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)


STUDY = Study(SiteMemorySettings, run)
