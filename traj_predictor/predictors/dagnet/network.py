"""The VRNN, with attention over hidden states (A-VRNN) and over goals (DAG-Net)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.networks.layers.basic import build_mlp
from traj_predictor.networks.layers.motion import (
    Inputs,
    compute_differences,
    compute_norms,
    rotate_vectors,
)
from traj_predictor.networks.layers.neighbours import gather_rows, mask_logits
from traj_predictor.networks.layers.recurrence import StepResult, Tensors, scan_steps
from traj_predictor.networks.network import NetworkShape
from traj_predictor.predictors.common.scene_network import SceneNetwork
from traj_predictor.predictors.dagnet.layers import GOAL_EMBEDDING_SIZE, GoalGrid, GraphAttention

_VELOCITY_CHANGE_SCALE = 0.2
_POSITION_SCALE_METRES = 4.0
_MIN_DEVIATION = 0.02


class PosteriorPass(NamedTuple):
    """The result of running the posterior over L known steps. Shapes start with (N, L)."""

    hidden: Tensor
    """The hidden state after each step."""
    posterior: Tensor
    latents: Tensor
    velocities: Tensor
    cells: Tensor
    """The grid cell of each step's goal."""
    goals: Tensor
    disposition: Tensor
    """(N, L, 2M) distance-weighted relative positions of the neighbours."""
    bias: Tensor
    """(N, M + 1, L, 1) attention bias."""


class _SceneGraph:
    """Each person's neighbours, with features that follow the predicted positions."""

    def __init__(self, inputs: Inputs, heading: Tensor, decay_distance: float) -> None:
        ego_rows = torch.arange(heading.shape[0], device=heading.device)[:, None]
        self.rows = torch.cat([ego_rows, inputs["neighbours"]], dim=1)
        self.heading, self._decay_distance = heading, decay_distance
        self._neighbours = inputs["neighbours"]
        self._relative_positions = inputs["gaps"][:, :, None]
        self._valid = inputs["real"][..., None]

    def compute_neighbour_features(
        self, offsets: Tensor, tracked: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the (N, S, 2M) disposition and (N, M + 1, S, 1) attention bias at `offsets`."""
        relative_positions = (
            self._relative_positions + gather_rows(offsets, self._neighbours) - offsets[:, None]
        )
        distances = compute_norms(relative_positions)
        valid = (
            self._valid if tracked is None else self._valid * gather_rows(tracked, self._neighbours)
        )
        decay_rate = 1 / self._decay_distance if self._decay_distance else 0
        bias = mask_logits(valid) - distances * decay_rate
        # Decays with distance, so a distant neighbour approximates an absent one.
        relative_features = (
            rotate_vectors(relative_positions, self.heading[:, None])
            * (valid / (1 + distances.square()))[..., None]
        )
        disposition = relative_features.transpose(1, 2).flatten(2)
        return disposition, functional.pad(bias, (0, 0, 1, 0))[..., None]


class DagNetNetwork(SceneNetwork):
    """Goals are set every `goal_interval` steps, aligned to the current time.

    The goal of every observed step is therefore observed too, and inference needs no true goal.
    """

    def __init__(
        self,
        shape: NetworkShape,
        *,
        variant: str,
        width: int,
        latent: int,
        neighbours: int,
        position: bool,
        temperature: float,
        reach: float,
        goal_steps: int,
        goal_cells: int,
        goal_cell: float,
        **_: Any,
    ) -> None:
        super().__init__(shape.window, position=position)
        self.window = shape.window
        self.width, self.position, self.reach = width, position, reach
        self.temperature = temperature
        self.attention = self.goals = None
        self.goal_interval, goal, disposition = 1, 0, 0
        if variant != "vrnn":
            self.attention = GraphAttention(width)
            self.refine = nn.Linear(2 * width, width)
            with torch.no_grad():
                self.refine.weight.copy_(torch.eye(width, 2 * width))
                self.refine.bias.zero_()
        if variant == "dagnet":
            self.goal_interval, goal, disposition = goal_steps, GOAL_EMBEDDING_SIZE, 2 * neighbours
            self.goals = GoalGrid(width + disposition, width, goal_cells, goal_cell)
        self.motion_features = _build_block(4 + 4 * position, width, width)
        self.latent_features = nn.Sequential(nn.Linear(latent, width // 2), nn.LeakyReLU())
        self.prior = _build_block(width + goal, width, 2 * latent)
        self.posterior = _build_block(2 * width + goal + 2, width, 2 * latent)
        self.decoder = _build_block(width + width // 2 + goal + disposition + latent, width, 4)
        self.recurrence = nn.GRUCell(width + width // 2, width)

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        """Return (N, S, T, 2) `offsets` for (N, S, T, latent + 1) `noise`."""
        scene = self._build_scene_graph(inputs)
        horizon = self.window.horizon
        goal_interval = self.goal_interval
        past = self._run_posterior(inputs, scene, inputs["history"], inputs["tracked"])
        padding = -horizon % goal_interval
        noise = functional.pad(inputs["noise"], (0, 0, 0, padding)).permute(2, 0, 1, 3)
        site_pose = self._get_site_pose(inputs, scene)

        def step(state: Tensors, step_inputs: Tensors) -> StepResult:
            hidden, velocity, offsets, goal, disposition, bias = state
            prior = self.prior(self._append_goal(hidden, goal))
            latents = _sample_gaussian(prior, step_inputs[0][..., :-1] * self.temperature)
            change = (
                self._decode_step(hidden, latents, goal, disposition)[..., :2]
                * _VELOCITY_CHANGE_SCALE
            )
            velocity = velocity + change
            offsets = offsets + rotate_vectors(
                velocity, scene.heading * self.window.step, inverse=True
            )
            if self.attention is not None:
                disposition, bias = scene.compute_neighbour_features(offsets)
            features = self._extract_features(velocity, change, offsets, site_pose)
            hidden = self._update_hidden(hidden, features, latents, scene.rows, bias)
            return [hidden, velocity, offsets, goal, disposition, bias], [offsets]

        def step_to_goal(state: Tensors, step_inputs: Tensors) -> StepResult:
            hidden, velocity, offsets, goal, disposition, bias = state
            if self.goals is not None:
                logits = self.goals(_concatenate(hidden, disposition), goal, scene.rows, bias)
                goal = self.goals.sample_goal(
                    logits / self.temperature, step_inputs[0][0, ..., -1:]
                )
            return scan_steps(
                step, [hidden, velocity, offsets, goal, disposition, bias], step_inputs
            )

        observed_sequences = [
            past.hidden,
            past.velocities,
            inputs["history"],
            past.goals,
            past.disposition,
        ]
        samples = noise.shape[2]
        initial_state = [values[:, -1:].expand(-1, samples, -1) for values in observed_sequences]
        initial_state.append(past.bias[:, :, -1:].expand(-1, -1, samples, -1))
        (offsets,) = scan_steps(
            step_to_goal, initial_state, [torch.unflatten(noise, 0, (-1, goal_interval))]
        )[1]
        return {"offsets": offsets.flatten(0, 1)[:horizon].permute(1, 2, 0, 3)}

    def compute_losses(self, inputs: Inputs, future: Tensor, future_mask: Tensor) -> Tensors:
        """Return the step NLL, the KL divergence and the goal NLL, each (N, T) in nats."""
        scene, horizon = self._build_scene_graph(inputs), self.window.horizon
        path = torch.cat([inputs["history"], future], dim=1)
        posterior_pass = self._run_posterior(
            inputs, scene, path, torch.cat([inputs["tracked"], future_mask], dim=1)
        )
        previous, current = slice(-horizon - 1, -1), slice(-horizon, None)
        hidden = posterior_pass.hidden[:, previous]
        disposition = posterior_pass.disposition[:, previous]
        goals = posterior_pass.goals

        decoded = self._decode_step(
            hidden, posterior_pass.latents[:, current], goals[:, current], disposition
        )
        deviations = functional.softplus(decoded[..., 2:]) * _VELOCITY_CHANGE_SCALE + _MIN_DEVIATION
        residuals = (
            compute_differences(posterior_pass.velocities)[:, current]
            - decoded[..., :2] * _VELOCITY_CHANGE_SCALE
        )
        step_nll = (0.5 * (residuals / deviations).square() + deviations.log()).sum(dim=2)
        prior = self.prior(self._append_goal(hidden, goals[:, current]))
        divergence = _compute_kl_divergence(posterior_pass.posterior[:, current], prior)

        goal_nll = torch.zeros_like(step_nll)
        if self.goals is not None:
            starts = slice(-horizon - 1, -1, self.goal_interval)
            context = _concatenate(
                posterior_pass.hidden[:, starts], posterior_pass.disposition[:, starts]
            )
            logits = self.goals(
                context, goals[:, starts], scene.rows, posterior_pass.bias[:, :, starts]
            )
            cells = posterior_pass.cells[:, -horizon :: self.goal_interval, None]
            goal_nll[:, :: self.goal_interval] = -logits.log_softmax(dim=2).gather(2, cells)[..., 0]
        return step_nll, divergence, goal_nll

    def _build_scene_graph(self, inputs: Inputs) -> _SceneGraph:
        return _SceneGraph(inputs, self.codec.encode(inputs).heading, self.reach)

    def _get_site_pose(self, inputs: Inputs, scene: _SceneGraph) -> Tensors:
        """Return the current position and heading in the site frame, if position is an input."""
        if not self.position:
            return []
        return [(inputs["position"] - self.codec.centre).float()[:, None], scene.heading]

    def _run_posterior(
        self, inputs: Inputs, scene: _SceneGraph, path: Tensor, tracked: Tensor
    ) -> PosteriorPass:
        velocities = rotate_vectors(compute_differences(path), scene.heading / self.window.step)
        changes = functional.pad(compute_differences(velocities), (0, 0, 1, 0))
        features = self._extract_features(
            velocities, changes, path[:, 1:], self._get_site_pose(inputs, scene)
        )
        disposition, bias = scene.compute_neighbour_features(path[:, 1:], tracked[:, 1:])
        cells = goals = changes
        if self.goals is not None:
            cells = self.goals.locate_cells(self._compute_goal_residuals(velocities))
            goals = functional.embedding(cells, self.goals.codes)
        evidence = self._append_goal(
            _concatenate(features, changes / _VELOCITY_CHANGE_SCALE), goals
        )

        def step(state: Tensors, step_inputs: Tensors) -> StepResult:
            (hidden,), (step_evidence, step_features, step_bias) = state, step_inputs
            posterior = self.posterior(_concatenate(hidden, step_evidence))
            latents = posterior.chunk(2, dim=2)[0]
            if self.training:
                latents = _sample_gaussian(posterior, torch.randn_like(latents))
            hidden = self._update_hidden(hidden, step_features, latents, scene.rows, step_bias)
            return [hidden], [hidden, posterior, latents]

        by_step = [values.transpose(0, 1)[:, :, None] for values in (evidence, features)]
        by_step.append(bias.permute(2, 0, 1, 3)[..., None])
        outputs = scan_steps(step, [path.new_zeros(path.shape[0], 1, self.width)], by_step)[1]
        hidden, posterior, latents = (values[:, :, 0].transpose(0, 1) for values in outputs)
        return PosteriorPass(
            hidden, posterior, latents, velocities, cells, goals, disposition, bias
        )

    def _compute_goal_residuals(self, velocities: Tensor) -> Tensor:
        """Return each step's goal relative to constant-velocity extrapolation, in metres."""
        count, observed = velocities.shape[1], self.window.history - 1
        steps = torch.arange(count, device=velocities.device)
        starts = steps - (steps - observed) % self.goal_interval
        firsts, ends = starts.clamp(min=0), (starts + self.goal_interval).clamp(max=count)
        sums = functional.pad(velocities.cumsum(dim=1), (0, 0, 1, 0))
        means = (sums[:, ends] - sums[:, firsts]) / (ends - firsts)[:, None]
        previous_velocities = velocities[:, (firsts - 1).clamp(min=0)]
        residuals: Tensor = (means - previous_velocities) * (self.goal_interval * self.window.step)
        return residuals

    def _extract_features(
        self, velocity: Tensor, change: Tensor, offsets: Tensor, site_pose: Tensors
    ) -> Tensor:
        parts = [velocity, change / (0.5 * _VELOCITY_CHANGE_SCALE + change.abs())]
        if site_pose:
            parts += [
                (site_pose[0] + offsets) / _POSITION_SCALE_METRES,
                site_pose[1].expand_as(offsets),
            ]
        features: Tensor = self.motion_features(_concatenate(*parts))
        return features

    def _append_goal(self, values: Tensor, goal: Tensor) -> Tensor:
        return values if self.goals is None else _concatenate(values, goal)

    def _decode_step(
        self, hidden: Tensor, latents: Tensor, goal: Tensor, disposition: Tensor
    ) -> Tensor:
        """Return the mean and the deviation of the velocity change, both unscaled."""
        parts = [hidden, latents, self.latent_features(latents)]
        decoded: Tensor = self.decoder(
            _concatenate(*parts) if self.goals is None else _concatenate(*parts, goal, disposition)
        )
        return decoded

    def _update_hidden(
        self, hidden: Tensor, features: Tensor, latents: Tensor, rows: Tensor, bias: Tensor
    ) -> Tensor:
        cell_input = _concatenate(features, self.latent_features(latents)).flatten(0, 1)
        state: Tensor = self.recurrence(cell_input, hidden.flatten(0, 1)).reshape_as(hidden)
        if self.attention is not None:
            state = self.refine(_concatenate(state, self.attention(state, rows, bias)))
        return state


def _build_block(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return build_mlp([inputs, width, outputs], nn.LeakyReLU)


def _concatenate(*parts: Tensor) -> Tensor:
    return torch.cat(parts, dim=-1)


def _sample_gaussian(moments: Tensor, noise: Tensor) -> Tensor:
    """`moments` holds the means followed by the log standard deviations."""
    mean, log_deviation = moments.chunk(2, dim=-1)
    return mean + noise * log_deviation.clamp(max=3).exp()


def _compute_kl_divergence(posterior: Tensor, prior: Tensor) -> Tensor:
    mean, log_deviation = posterior.chunk(2, -1)
    prior_mean, prior_log_deviation = prior.chunk(2, -1)
    log_ratio = (log_deviation - prior_log_deviation).clamp(max=5)
    residuals = (mean - prior_mean) * (-prior_log_deviation).clamp(max=5).exp()
    return (0.5 * ((2 * log_ratio).exp() + residuals.square() - 1) - log_ratio).sum(dim=-1)
