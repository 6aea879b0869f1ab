"""A model at sites outside its training data, with and without online learning."""

from collections.abc import Iterator
from dataclasses import dataclass

from traj_predictor.benchmarks.splits import open_directory
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.replayed import BASELINES, add_baselines, compare, evaluate
from traj_predictor.evaluation.scoring import Scores
from traj_predictor.io.datasets.atc import open_hour_prefix
from traj_predictor.io.recordings import open_recording
from traj_predictor.models.registry import find_model
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.training.recordings import extract_windows
from traj_predictor.training.train import train_model

_ATC_SECONDS = 600


@dataclass(frozen=True)
class OtherSitesSettings(StudySettings):
    model: str = setting("general", "The model to score.")
    part: str = setting(
        "test", "The recordings. Choose settings on validation.", choices=("test", "validation")
    )


def open_site_recordings(settings: OtherSitesSettings) -> dict[str, list[Recording]]:
    sdd = settings.get_dataset_directory("sdd") / "ynet_split_metres"
    if settings.part == "validation":
        return {
            "ATC": [_open_atc(settings, 10)],
            "SDD": open_directory(sdd / "train")[::8],
            "THÖR": [
                open_recording(settings.get_dataset_directory("thor") / "runs/exp-1-run-2.csv")
            ],
        }
    return {
        "JRDB": [
            open_recording(
                settings.get_dataset_directory("jrdb") / "bytes-cafe-2019-02-07_0.csv.gz"
            )
        ],
        "NavWareSet": [
            open_recording(
                settings.get_dataset_directory("navwareset") / "13_robot_and_participants.csv.gz"
            )
        ],
        "ATC": [_open_atc(settings, hour) for hour in (14, 18)],
        "SDD": open_directory(sdd / "test"),
    }


def _open_atc(settings: OtherSitesSettings, hour: int) -> Recording:
    return open_hour_prefix(settings.get_dataset_directory("atc"), hour, _ATC_SECONDS)


def run(settings: OtherSitesSettings) -> Iterator[Table]:
    model = find_model(settings.model)
    rows = []
    for site, recordings in open_site_recordings(settings).items():
        totals: dict[str, Scores] = {}
        changes = []
        windows = extract_windows(recordings, model.card.window)
        models = add_baselines(
            {"learning": model, "kalman": train_model("kalman", windows, windows)}
        )
        for recording in recordings:
            scores = compare(models, [recording])
            scores["fixed"] = evaluate(model, [recording], PipelineSettings(learn_site=False))
            changes.append(scores["learning"].summary()["ade"] / scores["fixed"].summary()["ade"])
            totals = {
                name: results + totals.get(name, Scores(results.times))
                for name, results in scores.items()
            }
        results = {name: scores.summary() for name, scores in totals.items()}
        baseline = min(results[name]["ade"] for name in BASELINES)
        rows.append(
            [
                site,
                f"{results['learning']['windows']:,}",
                *(f"{results[name]['ade']:.3f}" for name in (*BASELINES, "fixed", "learning")),
                f"{results['learning']['ade'] / baseline - 1:+.1%}",
                f"{max(changes) - 1:+.1%}",
                *(f"{results[name]['coverage']:.1%}" for name in ("fixed", "learning")),
            ]
        )
    columns = [
        *("Site", "Windows", "Constant velocity", "Kalman", "No learning", settings.model),
        *("Against the better baseline", "Learning, worst recording"),
        *("In 90% region, no learning", "In 90% region"),
    ]
    note = (
        "Every recording starts with an empty site memory. Coverage is that of 5 modes. The Kalman "
        "filter is tuned on the recordings that it is scored on."
    )
    yield Table(f"One-path ADE in metres on {settings.part} recordings", columns, rows, note)


STUDY = Study(OtherSitesSettings, run)
