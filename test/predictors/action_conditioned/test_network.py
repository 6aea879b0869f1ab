import pytest

pytest.importorskip("torch")

import torch

from traj_predictor.benchmarks.studies.act import PUBLISHED_SETTINGS
from traj_predictor.core.windows import WindowSettings
from traj_predictor.networks.network import NetworkShape
from traj_predictor.predictors.action_conditioned.layers import extract_trailing_segments
from traj_predictor.predictors.action_conditioned.network import ActionConditionedNetwork
from traj_predictor.predictors.action_conditioned.predictor import ActionConditionedSettings


@pytest.mark.parametrize(
    ("role", "actions", "outputs", "published"),
    [
        (False, False, "path", 36.7),
        (True, False, "path", 38.1),
        (False, True, "path", 37.3),
        (True, True, "path", 38.7),
        (True, True, "actions", 42.6),
        (True, False, "both", 46.3),
        (False, True, "both", 43.3),
        (True, True, "both", 46.8),
    ],
)
def test_parameter_counts_match_the_published_ones(role, actions, outputs, published):
    settings = ActionConditionedSettings(
        **PUBLISHED_SETTINGS, use_class=role, use_actions=actions, outputs=outputs
    )
    network = ActionConditionedNetwork(NetworkShape(WindowSettings(), 5, 10), **settings.as_dict())
    size = sum(values.numel() for values in network.parameters())
    assert round(size / 1000, 1) == published
    assert published != 36.7 or size == 36_664


def test_trailing_segments_are_causal():
    velocities = torch.randn(4, 10, 2)
    full, early = (
        extract_trailing_segments(velocities, 4),
        extract_trailing_segments(velocities[:, :6], 4),
    )
    torch.testing.assert_close(full[:, :6], early)
