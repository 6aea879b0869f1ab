"""An ablation of a hybrid model's inputs on THÖR-MAGNI, and the jitter of its forecasts."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.splits import open_magni_runs
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.replayed import BASELINES, compare
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import Pipeline
from traj_predictor.runtime.model_file import Model
from traj_predictor.simulation.workshop import WorkshopSettings, simulate

_NOISY_SCENE = WorkshopSettings(duration=60, rate=30, noise=0.05)
_JITTER_STEP = 4


@dataclass(frozen=True)
class AblationSettings(StudySettings):
    model: str = setting("general", "A hybrid model.")
    part: str = setting("test", "The runs to score.", choices=("test", "validation"))


def run(settings: AblationSettings) -> Iterator[Table]:
    model = find_model(settings.model)
    variants = {
        "everything": model,
        "no role": _disable_inputs(model, "labels"),
        "no neighbours": _disable_inputs(model, "neighbour_reach"),
        "no site memory": _disable_inputs(model, "site_memory"),
        "none of the three": _disable_inputs(model, "labels", "neighbour_reach", "site_memory"),
    }
    runs = [
        Recording.from_observations(run.name, run)
        for run in open_magni_runs(settings, settings.part)
    ]
    rows = [
        [name, *(f"{scores.summary()[key]:.3f}" for key in ("ade", "min_ade", "nll"))]
        for name, scores in compare(variants, runs).items()
    ]
    yield Table(
        f"{settings.model} on THÖR-MAGNI {settings.part} runs, with inputs withheld",
        ["Inputs", "ADE", "ADE, best of 5", "NLL"],
        rows,
        "One network, trained with each input sometimes missing. Memory starts empty in each run.",
    )

    scene = simulate(_NOISY_SCENE)
    pipelines = {name: Pipeline.load(name, modes=1) for name in (*BASELINES, settings.model)}
    pipelines[f"{settings.model}, likeliest of 5"] = Pipeline.load(settings.model)
    yield Table(
        "How far the position forecast for 2 s ahead moves between frames, in metres",
        ["Model", "Median", "95th percentile"],
        [[name, *_measure_jitter(pipeline, scene)] for name, pipeline in pipelines.items()],
        "Simulated, at 30 Hz with 5 cm of noise. A walker moves 0.04 m in a frame.",
    )


def _disable_inputs(model: Model, *inputs: str) -> Model:
    card = model.card
    settings = {
        name: type(value)() if name in inputs else value for name, value in card.settings.items()
    }
    labels = () if "labels" in inputs else card.labels
    return dataclasses.replace(
        model, card=dataclasses.replace(card, settings=settings, labels=labels)
    )


def _measure_jitter(pipeline: Pipeline, scene: Recording) -> list[str]:
    positions = [
        pipeline.update(
            observation.stamp, observation.ids, observation.positions, observation.labels
        ).paths[:, 0, _JITTER_STEP]
        for observation in scene
    ]
    displacements = np.linalg.norm(np.diff(positions, axis=0), axis=2)
    return [f"{value:.2f}" for value in np.percentile(displacements, [50, 95])]


STUDY = Study(AblationSettings, run)
