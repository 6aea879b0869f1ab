"""The hybrid model on ETH/UCY: leave one scene out, 8 + 12 steps, every window, no site memory."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.recipes import ProtocolSettings, get_protocol_model
from traj_predictor.benchmarks.social import mask_multi_person_scenes
from traj_predictor.benchmarks.splits import ETH_UCY_TEST_WINDOW_COUNTS, load_fold_windows
from traj_predictor.benchmarks.study import ParallelStudySettings, Study, map_jobs
from traj_predictor.core.arrays import Floats
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.core.windows import Windows
from traj_predictor.evaluation.batch_inference import predict_raw_samples
from traj_predictor.evaluation.metrics import compute_min_ade_fde
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.runtime.model_file import Model

_NOISE_METRES = 0.05


@dataclass(frozen=True)
class EthUcySettings(ParallelStudySettings, ProtocolSettings):
    folds: tuple[str, ...] = setting(
        tuple(ETH_UCY_TEST_WINDOW_COUNTS), "The scenes to leave out in turn."
    )


def get_fold_model(settings: EthUcySettings, fold: str) -> Model:
    """The model that is trained without the scene `fold`."""
    directory = settings.get_dataset_directory("eth_ucy")
    train, validation = (load_fold_windows(directory, fold, part) for part in ("train", "val"))
    return get_protocol_model(settings, "eth-ucy", fold, (train, validation))


def run(settings: EthUcySettings) -> Iterator[Table]:
    scores = list(map_jobs(settings, functools.partial(_score_fold, settings), settings.folds))
    rows = []
    for name in scores[0]:
        by_fold = [fold[name] for fold in scores]
        pairs = [*by_fold, np.mean(by_fold, axis=0)]
        rows.append([name, *(f"{ade:.3f}/{fde:.3f}" for ade, fde in pairs)])
    note = f"{settings.steps:,} steps a fold."
    yield Table("ETH/UCY, ADE/FDE in metres", ["", *settings.folds, "mean"], rows, note)


def _score_fold(settings: EthUcySettings, fold: str) -> dict[str, Floats]:
    test = load_fold_windows(settings.get_dataset_directory("eth_ucy"), fold, "test")
    hybrid, constant_velocity = get_fold_model(settings, fold), find_model("constant-velocity")
    noise = np.random.default_rng(0).normal(0, _NOISE_METRES, test.history.shape)
    noisy = dataclasses.replace(test, history=test.history + noise)

    def compute_errors(model: Model, windows: Windows, modes: int) -> Floats:
        samples = predict_raw_samples(load_predictor(model), windows, modes, test.complete)
        return np.stack(compute_min_ade_fde(samples.paths, test.truth[test.complete]), axis=1)

    best = compute_errors(hybrid, test, 20)
    return {
        "best of 20": best.mean(axis=0),
        "best of 20, two or more people": best[mask_multi_person_scenes(test)[test.complete]].mean(
            axis=0
        ),
        "best of 20, 5 cm noise": compute_errors(hybrid, noisy, 20).mean(axis=0),
        "one path": compute_errors(hybrid, test, 1).mean(axis=0),
        "one path, 5 cm noise": compute_errors(hybrid, noisy, 1).mean(axis=0),
        "constant velocity": compute_errors(constant_velocity, test, 1).mean(axis=0),
        "constant velocity, 5 cm noise": compute_errors(constant_velocity, noisy, 1).mean(axis=0),
    }


STUDY = Study(EthUcySettings, run)
