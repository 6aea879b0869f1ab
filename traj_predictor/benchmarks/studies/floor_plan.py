"""Where a model's probability goes before a corner, a junction, a door and a parked robot."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from traj_predictor.benchmarks.floor_plan_cases import CASES, ROBOT_OFFSET
from traj_predictor.benchmarks.study import Study, StudySettings
from traj_predictor.core.settings import setting
from traj_predictor.core.table import Table
from traj_predictor.evaluation.plots import save_figure
from traj_predictor.pipeline import Pipeline

_SPEEDS, _LANES = (1.0, 1.2, 1.4), (-0.2, 0.0, 0.2)


@dataclass(frozen=True)
class FloorPlanSettings(StudySettings):
    model: str = setting("general", "The model to score.")


def plot_cases(pipeline: Pipeline, path: Path) -> None:
    figure = Figure(figsize=(12, 3.3), layout="constrained")
    for axes, (name, case) in zip(figure.subplots(1, len(CASES)), CASES.items(), strict=True):
        forecast, occupancy = case.forecast(pipeline), case.occupancy
        left, bottom, _ = occupancy.origin
        height, width = np.array(occupancy.values.shape) * occupancy.cell
        extent = left, left + width, bottom, bottom + height
        axes.imshow(occupancy.values, "Greys", origin="lower", extent=extent, vmax=300)
        axes.plot([-2, 0], [0, 0], ":k")
        for points, probability in zip(forecast.paths[0], forecast.probabilities[0], strict=True):
            axes.plot(*np.vstack([[0, 0], points]).T, "C0", linewidth=0.5 + 7 * probability)
            axes.annotate(f"{probability:.0%}", points[-1], fontsize=9)
        if case.has_robot:
            axes.add_patch(Circle((ROBOT_OFFSET, 0), 0.3, color="C3"))
        axes.set(title=name, xlim=(-2, 7.5), ylim=(-4.5, 4.5), xticks=[], yticks=[])
    save_figure(figure, path)


def run(settings: FloorPlanSettings) -> Iterator[Table]:
    pipeline = Pipeline.load(settings.model, learn_site=False)
    rows = []
    for name, case in CASES.items():
        probabilities = [
            case.compute_probability(case.forecast(pipeline, speed, lane))
            for speed, lane in itertools.product(_SPEEDS, _LANES)
        ]
        spread = f"{min(probabilities):.0%} to {max(probabilities):.0%}"
        rows.append([name, case.question, f"{np.mean(probabilities):.0%}", spread])
    plot_cases(pipeline, settings.prepare_output_path("floor-plan.png"))
    yield Table(
        "Probability of 5 modes, with no site memory",
        ["Situation", "The path", "Mean", "Range"],
        rows,
        "Nine walks each, at 1.0 to 1.4 m/s and up to 0.2 m off the centre line.",
    )


STUDY = Study(FloorPlanSettings, run)
