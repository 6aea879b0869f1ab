"""Base of the networks that forecast all people in a scene jointly."""

from torch import Tensor

from traj_predictor.core.windows import WindowSettings
from traj_predictor.networks.layers.motion import Inputs, Motion, MotionCodec
from traj_predictor.networks.network import Network


class SceneNetwork(Network):
    """Encodes each person's motion in their heading frame."""

    def __init__(self, window: WindowSettings, *, position: bool) -> None:
        super().__init__()
        self.codec = MotionCodec(window, frame="heading", position=position, head_orientation=False)

    # The exporter requires named inputs, and model files store these names.
    def forward(
        self,
        history: Tensor,
        tracked: Tensor,
        position: Tensor | None = None,
        scenes: Tensor | None = None,
        places: Tensor | None = None,
        neighbours: Tensor | None = None,
        real: Tensor | None = None,
        gaps: Tensor | None = None,
        noise: Tensor | None = None,
        patch: Tensor | None = None,
    ) -> dict[str, Tensor]:
        inputs = {"history": history, "tracked": tracked, "position": position, "noise": noise}
        inputs |= {"neighbours": neighbours, "real": real, "gaps": gaps}
        inputs |= {"scenes": scenes, "places": places, "patch": patch}
        return self.forecast(
            {name: values for name, values in inputs.items() if values is not None}
        )

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        raise NotImplementedError


def select_motion_rows(motion: Motion, rows: Tensor) -> Motion:
    return Motion(*(values[rows] for values in motion))
