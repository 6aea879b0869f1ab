"""Speed and turning statistics of the simulated buildings, beside those of real recordings."""

from collections.abc import Iterator

import numpy as np

from traj_predictor.benchmarks.sites import SITES, load_site
from traj_predictor.benchmarks.sources import BUILDINGS, ETH_UCY, SOURCES
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.core.observation import Recording
from traj_predictor.core.planar import to_complex
from traj_predictor.core.table import Table
from traj_predictor.core.windows import WindowSettings
from traj_predictor.tracks.tracks import ROBOT_ID
from traj_predictor.training.recordings import extract_windows

_SPAN_STEPS = 3
_STANDING_SPEED = 0.3


def compute_statistics(recordings: list[Recording]) -> list[str]:
    windows = extract_windows(recordings, WindowSettings())
    windows = windows.take(windows.complete & (windows.ids != ROBOT_ID))
    past, future = to_complex(windows.history), to_complex(windows.truth)
    now, later = ((points[:, -1] - points[:, -1 - _SPAN_STEPS]) for points in (past, future))
    speeds, later_speeds = (np.abs(span) / (_SPAN_STEPS * windows.step) for span in (now, later))
    walks, will_walk = speeds > _STANDING_SPEED, later_speeds > _STANDING_SPEED
    turns = np.degrees(np.abs(np.angle((later * now.conj())[walks & will_walk])))
    return [
        f"{np.mean(~walks):.0%}",
        f"{speeds[walks].mean():.2f} ± {speeds[walks].std():.2f}",
        "{:.0f}° / {:.0f}°".format(*np.percentile(turns, [50, 90])),
        f"{np.mean(~will_walk[walks]):.0%}",
        f"{np.mean(will_walk[~walks]):.0%}",
    ]


def run(settings: StudySettings) -> Iterator[Table]:
    groups = {name: SOURCES[name](settings, "validation") for name in (BUILDINGS, ETH_UCY)}
    groups |= {site: load_site(settings, site, "validation") for site in SITES}
    yield Table(
        "Motion over 4.8 s, in validation recordings",
        ["Data", "Standing", "Walking speed, m/s", "Turn, median / 90%", "Stops", "Sets off"],
        [[name, *compute_statistics(recordings)] for name, recordings in groups.items()],
        "Stops is a fraction of those who walk, and sets off of those who stand.",
    )


STUDY = Study(StudySettings, run)
