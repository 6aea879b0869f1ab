import pytest

pytest.importorskip("torch")

import torch

from traj_predictor.core.windows import WindowSettings
from traj_predictor.networks.layers.basic import ClassEmbedding
from traj_predictor.networks.layers.motion import MotionCodec


def test_class_embedding_has_unit_norm_and_is_zero_for_unknown():
    codes = ClassEmbedding(3, 16).append_to(torch.zeros(3, 8, 0), torch.tensor([0, 1, 3]))
    torch.testing.assert_close(codes.norm(dim=2), torch.tensor([[0.0], [1], [1]]).expand(3, 8))


@pytest.mark.parametrize("frame", ["heading", "world"])
def test_codec_round_trip_preserves_offsets(frame):
    codec = MotionCodec(WindowSettings(), frame=frame, position=False, head_orientation=False)
    history, future = torch.randn(5, 8, 2), torch.randn(5, 12, 2)
    history[0] = 0
    motion = codec.encode({"history": history - history[:, -1:]})
    restored = codec.integrate_velocities(
        motion, codec.differentiate_offsets(motion, future)[:, None]
    )
    torch.testing.assert_close(restored[:, 0], future, atol=1e-4, rtol=0)
