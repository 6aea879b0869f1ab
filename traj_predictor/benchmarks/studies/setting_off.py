"""Whether the probability that a standing person sets off matches how often they do."""

import tarfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traj_predictor.benchmarks.sites import SITES, load_site
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.core.observation import Observation, Recording
from traj_predictor.core.planar import to_complex
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import Pipeline, PipelineSettings
from traj_predictor.runtime.model_file import Model
from traj_predictor.tracks.replay import replay
from traj_predictor.tracks.tracks import ROBOT_ID

_STANDING_STEPS, _STANDING_METRES = 3, 0.2
_LEAD_STEPS, _DEPARTURE_METRES = 6, 0.75
_VRU_STRIDE = 5


@dataclass(frozen=True)
class SettingOffSettings(StudySettings):
    model: str = setting("general", "The model to score.")
    part: str = setting("test", "The sites' recordings.", choices=("test", "validation"))


def load_vru(settings: StudySettings) -> Recording:
    """The pedestrians who wait or start, at 10 Hz, one after another."""
    observations: list[Observation] = []
    with tarfile.open(settings.get_dataset_directory("vru") / "vru.tar.gz") as archive:
        for member in archive:
            is_selected = member.name.startswith(("pedestrians/waiting", "pedestrians/starting"))
            if is_selected and (file := archive.extractfile(member)):
                rows = np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2)[::_VRU_STRIDE]
                start = observations[-1].stamp + 10 if observations else 0
                observations += [
                    Observation(start + row[1], [member.name], row[None, 2:]) for row in rows
                ]
    return Recording.from_observations("VRU", observations)


def iter_outcomes(model: Model, recording: Recording) -> Iterator[tuple[float, bool]]:
    """For each window of a standing person: the probability of leaving, and whether they did."""
    pipeline = Pipeline(
        load_predictor(model), PipelineSettings(learn_site=bool(recording.occupancy))
    )
    pipeline.set_map(recording.occupancy)
    step = model.card.window.step
    frames = replay(recording, pipeline.tracks, pipeline.take_in, pipeline.forecast, 2 * step)
    for windows, forecast in frames:
        history, future = to_complex(windows.history), to_complex(windows.truth)[:, _LEAD_STEPS - 1]
        is_standing = np.abs(history[:, -1] - history[:, -1 - _STANDING_STEPS]) < _STANDING_METRES
        is_standing &= (windows.observed_step_count > _STANDING_STEPS) & (windows.ids != ROBOT_ID)
        for row in np.flatnonzero(is_standing & ~np.isnan(future)):
            index, start = forecast.ids.index(windows.ids[row]), history[row, -1]
            leaves = (
                np.abs(to_complex(forecast.paths[index, :, _LEAD_STEPS - 1]) - start)
                > _DEPARTURE_METRES
            )
            yield (
                forecast.probabilities[index] @ leaves,
                abs(future[row] - start) > _DEPARTURE_METRES,
            )


def run(settings: SettingOffSettings) -> Iterator[Table]:
    model = find_model(settings.model)
    groups = {site: load_site(settings, site, settings.part)[:2] for site in SITES}
    rows = []
    for name, recordings in (groups | {"VRU": [load_vru(settings)]}).items():
        outcomes = [pair for recording in recordings for pair in iter_outcomes(model, recording)]
        if outcomes:
            rows.append(
                [name, f"{len(outcomes):,}", *map("{:.0%}".format, np.mean(outcomes, axis=0))]
            )
    yield Table(
        "Standing people who are over 0.75 m away 2.4 s later",
        ["Site", "Windows", "Forecast", "Observed"],
        rows,
        "Standing is under 0.2 m of motion in 1.2 s. At most two recordings of each site, with the "
        "map and learning. VRU has neither, and over half of its tracks are cut around a start.",
    )


STUDY = Study(SettingOffSettings, run)
