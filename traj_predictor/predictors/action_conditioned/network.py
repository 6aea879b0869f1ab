"""A single Transformer block over motion and actions, with a path head and an action head."""

from typing import Any

import torch
from torch import Tensor, nn

from traj_predictor.networks.layers.basic import ClassEmbedding, build_mlp
from traj_predictor.networks.layers.encoders import TransformerEncoder
from traj_predictor.networks.layers.motion import Inputs
from traj_predictor.networks.network import NetworkShape
from traj_predictor.predictors.action_conditioned.layers import MotionActions, SegmentClasses
from traj_predictor.predictors.common.motion_network import MotionNetwork

_WIDTH = 64
_ACTION_EMBEDDING_SIZE = 8


class ActionConditionedNetwork(MotionNetwork):
    def __init__(
        self,
        shape: NetworkShape,
        *,
        use_actions: bool,
        outputs: str,
        derive: str,
        segment_steps: int,
        segment_classes: int,
        dropout: float,
        **settings: Any,
    ) -> None:
        super().__init__(shape, **settings)
        window = shape.window
        self.deriver: MotionActions | SegmentClasses | None = None
        if derive == "motion":
            self.deriver = MotionActions(shape.labels)
        elif derive == "segments":
            self.deriver = SegmentClasses(segment_classes, segment_steps)
        self.action = ClassEmbedding(shape.actions, _ACTION_EMBEDDING_SIZE * use_actions)
        features = self.codec.features + self.action.size
        self.encoder = TransformerEncoder(
            features, window.history, _WIDTH, heads=4, dropout=dropout
        )
        width = _WIDTH + self.role.size

        def build_head(size: int) -> nn.Sequential:
            return build_mlp([width, width // 2, window.horizon * size], nn.ReLU, dropout)

        self.path_head = build_head(2) if outputs != "actions" else None
        self.action_head = build_head(shape.actions) if outputs != "path" else None
        for values in self.parameters():
            if values.dim() > 1:
                nn.init.xavier_uniform_(values)

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        horizon = self.shape.window.horizon
        motion = self.codec.encode(inputs)
        actions = inputs["actions"]
        if self.deriver is not None and self.action.size:
            derived = self.derive_actions(motion.velocities, inputs)
            # The first step has no velocity, so it repeats the action of the second.
            actions = torch.where(actions > 0, actions, torch.cat([derived[:, :1], derived], dim=1))
        tokens = self.encoder(self.action.append_to(motion.states, actions))
        features = self.role.append_to(tokens.mean(dim=1), inputs["labels"])

        if self.path_head is None:
            velocities = motion.current_velocity[:, None].repeat(1, 1, horizon, 1)
        else:
            residuals = self.path_head(features).unflatten(1, (1, horizon, 2))
            velocities = self.codec.decode_velocities(motion, residuals)
        results = {"offsets": self.codec.integrate_velocities(motion, velocities)}
        if self.action_head is not None:
            results["action_logits"] = self.action_head(features).unflatten(1, (horizon, -1))
        return results

    def derive_actions(self, velocities: Tensor, inputs: Inputs) -> Tensor:
        """Return (N, L) derived action codes, or zeros if derivation is disabled."""
        if self.deriver is None:
            return torch.zeros_like(velocities[..., 0], dtype=torch.int64)
        codes: Tensor = self.deriver(velocities, inputs["labels"])
        return codes
