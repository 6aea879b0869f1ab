import numpy as np
import pytest

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.evaluation.plots import ForecastPlot


def test_rotated_map_sets_axis_limits_and_draws_occupied_cell():
    grid = Grid(np.array([[0, 0, 0, 100], [0, 0, 0, 0]]), 0.5, Pose(10, 20, np.pi / 2))
    plot = ForecastPlot((8, 4), [], grid, "costs $1 or $\\nonsense")
    plot.canvas.draw()
    limits = [*plot.axes.get_xlim(), *plot.axes.get_ylim()]
    assert limits == pytest.approx([9, 10, 20, 22], abs=0.15)

    positions = np.array([[9.75, 21.75], [9.25, 21.75], [9.75, 20.25]])
    columns, rows = plot.axes.transData.transform(positions).astype(int).T
    greys = np.asarray(plot.canvas.buffer_rgba())[::-1][rows, columns, 0]
    assert (
        (greys < 200).tolist()
        == (grid.get_values(positions, 0) > 50).tolist()
        == [True, False, False]
    )
