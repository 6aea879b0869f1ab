"""Example predictor plugin. After `pip install examples/plugin`, select it with `model:=fan`."""

import numpy as np

from traj_predictor.core.planar import to_complex, to_xy
from traj_predictor.core.windows import Windows
from traj_predictor.models.predictor import Predictor, Samples

_RADIANS_PER_STEP = np.array([0.0, 0.1, -0.1])
_WEIGHTS = np.array([0.6, 0.2, 0.2])


class Fan(Predictor):
    """Predicts a straight path and two constant-rate turns.

    The pipeline ranks the paths and adds covariances.
    """

    needs_training = False

    def predict(self, windows: Windows, modes: int) -> Samples:  # noqa: ARG002
        history = to_complex(windows.history)
        last_step = history[:, -1] - history[:, -2]
        steps = np.arange(1, self.card.window.horizon + 1)
        arcs = np.exp(1j * np.outer(_RADIANS_PER_STEP, steps)).cumsum(axis=1)
        paths = history[:, -1, None, None] + last_step[:, None, None] * arcs
        return Samples(to_xy(paths), np.tile(_WEIGHTS, (len(windows), 1)))
