"""The cluster-conditioned LSTM forecaster, its rankers, and its training-only networks."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from traj_predictor.networks.layers.basic import (
    ClassEmbedding,
    build_mlp,
    compute_squared_distances,
)
from traj_predictor.networks.layers.encoders import LstmEncoder
from traj_predictor.networks.layers.motion import Inputs, Motion
from traj_predictor.networks.network import NetworkShape
from traj_predictor.predictors.cluster_conditioned.layers import LstmDecoder, TrajectoryClasses
from traj_predictor.predictors.common.motion_network import MotionNetwork

NEIGHBOURS = 20
MAX_MEMBERS = 512

# Pads the members of small clusters, so one with fewer than NEIGHBOURS members ranks last.
_PADDING_VALUE = 1e3
_DISTANCE_EPSILON = 1e-3
_WIDTH = 64


class Proposals(NamedTuple):
    observed: Tensor
    """(N, H - 1, 2) velocities."""
    futures: Tensor
    """(N, k, S, T, 2) velocities: S samples per cluster."""
    context: Tensor
    """(N, C) the current state and the label embedding."""

    def extract_segments(self, classes: TrajectoryClasses) -> Tensor:
        """Return the (N * k * S, L, 2) clustered segments of each observation and proposal."""
        observed = self.observed[:, None, None].expand(*self.futures.shape[:3], -1, -1)
        return classes.extract_segments(observed, self.futures).flatten(0, 2)


class Ranker(nn.Module):
    """Maps proposals and classes to (N, k) scores. A higher score is a more probable cluster."""

    temperature: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(1))


class CentroidRanker(Ranker):
    def forward(self, proposals: Proposals, classes: TrajectoryClasses) -> Tensor:
        points = classes.embed_segments(proposals.extract_segments(classes))
        residuals = points.view(*proposals.futures.shape[:3], -1) - classes.centroids[:, None]
        return 1 / (residuals.square().sum(dim=3).sqrt().mean(dim=2) + _DISTANCE_EPSILON)


class NeighbourRanker(Ranker):
    members: Tensor

    def __init__(self, classes: TrajectoryClasses, *, in_features: bool) -> None:
        super().__init__()
        self._in_features = in_features
        size = classes.size if in_features else 2 * classes.length
        self.register_buffer(
            "members", torch.full((classes.count, MAX_MEMBERS, size), _PADDING_VALUE)
        )

    def embed_segments(self, segments: Tensor, classes: TrajectoryClasses) -> Tensor:
        if self._in_features:
            return classes.embed_segments(segments)
        steps: Tensor = classes.standardise(segments).flatten(1)
        return steps

    def store_members(self, segments: Tensor, clusters: Tensor, classes: TrajectoryClasses) -> None:
        """Store the same random fraction of each cluster, which preserves relative density."""
        fraction = MAX_MEMBERS / int(clusters.bincount().max())
        self.members.fill_(_PADDING_VALUE)
        for cluster, members in enumerate(self.members):
            cluster_segments = segments[clusters == cluster]
            selected = cluster_segments[
                torch.randperm(len(cluster_segments))[
                    : max(int(fraction * len(cluster_segments)), NEIGHBOURS)
                ]
            ]
            members[: len(selected)] = self.embed_segments(selected, classes)

    def forward(self, proposals: Proposals, classes: TrajectoryClasses) -> Tensor:
        first = proposals._replace(futures=proposals.futures[:, :, :1])
        points = self.embed_segments(first.extract_segments(classes), classes)
        by_cluster = torch.unflatten(points, 0, (-1, classes.count)).transpose(0, 1)
        nearest = (
            compute_squared_distances(by_cluster, self.members)
            .topk(NEIGHBOURS, largest=False)
            .values
        )
        return 1 / (nearest.sqrt().mean(dim=2).T + _DISTANCE_EPSILON)


class NetworkRanker(Ranker):
    def __init__(self, clusters: int, steps: int, context: int) -> None:
        super().__init__()
        self.step = nn.Sequential(nn.Linear(2, 16), nn.ReLU())
        self.path = nn.Sequential(nn.Linear(16 * steps, 128), nn.ReLU())
        self.head = build_mlp([128 * clusters + context, 64, clusters])

    def forward(self, proposals: Proposals, _classes: TrajectoryClasses) -> Tensor:
        futures = proposals.futures[:, :, 0]
        observed = proposals.observed[:, None].expand(*futures.shape[:2], -1, -1)
        paths = self.path(self.step(torch.cat([observed, futures], dim=2)).flatten(2))
        scores: Tensor = self.head(torch.cat([paths.flatten(1), proposals.context], dim=1))
        return scores


class ClusterConditionedNetwork(MotionNetwork):
    """The `clusters` input of `generate` is one-based; 0 means no cluster."""

    def __init__(
        self,
        shape: NetworkShape,
        *,
        use_cluster: bool,
        ranking: str,
        noise_size: int,
        withheld: float,
        dropout: float,
        **settings: Any,
    ) -> None:
        super().__init__(shape, **settings)
        self.noise_size = noise_size
        self._has_unconditioned_output = withheld > 0
        self.classes = TrajectoryClasses(shape.window, **settings)
        self.cluster = ClassEmbedding(self.classes.count, self.classes.count * use_cluster)
        codes = self.cluster.size + self.role.size
        self.encoder = LstmEncoder(self.codec.features + codes, _WIDTH)
        self.project = nn.Sequential(nn.Dropout(dropout), nn.Linear(_WIDTH, _WIDTH - noise_size))
        # A small initial gain keeps the noise from dominating the encoding early in training.
        self.noise_gain = nn.Parameter(torch.full((noise_size,), 0.1))
        self.decoder = LstmDecoder(_WIDTH, codes, shape.window.horizon)
        self.ranker = self._build_ranker(ranking) if use_cluster else None

    def _build_ranker(self, ranking: str) -> Ranker:
        if ranking == "centroid":
            return CentroidRanker()
        if ranking == "network":
            steps = self.shape.window.history - 1 + self.shape.window.horizon
            return NetworkRanker(self.classes.count, steps, self.codec.features + self.role.size)
        return NeighbourRanker(self.classes, in_features=ranking == "feature-neighbours")

    def forecast(self, inputs: Inputs) -> dict[str, Tensor]:
        motion, noise = self.codec.encode(inputs), inputs["noise"]
        if self.ranker is None:
            unknown = {"labels": inputs["labels"], "clusters": torch.zeros_like(inputs["labels"])}
            return {
                "offsets": self.codec.integrate_velocities(
                    motion, self.generate(motion, unknown, noise)
                )
            }
        proposals, single = self.propose(motion, inputs["labels"], noise)
        scores = self.ranker(proposals, self.classes) / self.ranker.temperature
        results = {
            "offsets": self.codec.integrate_velocities(motion, proposals.futures[:, :, 0]),
            "probabilities": scores.softmax(dim=1),
        }
        if self._has_unconditioned_output:
            results["single"] = self.codec.integrate_velocities(motion, single)
        return results

    def generate(self, motion: Motion, inputs: Inputs, noise: Tensor) -> Tensor:
        outputs = self._decode_outputs(motion.states, inputs["labels"], inputs["clusters"], noise)
        return self.codec.decode_velocities(motion, outputs)

    def propose(self, motion: Motion, labels: Tensor, noise: Tensor) -> tuple[Proposals, Tensor]:
        """Return all proposals, and the (N, 1, T, 2) path without a cluster or noise."""
        options = self.classes.count + 1
        clusters = torch.arange(options, device=labels.device)

        def repeat_per_option(values: Tensor) -> Tensor:
            return values[:, None].expand(-1, options, *values.shape[1:]).flatten(0, 1)

        clusters = clusters.expand(labels.shape[0], -1).flatten()
        noise = repeat_per_option(noise) * (clusters > 0)[:, None, None]
        outputs = self._decode_outputs(
            repeat_per_option(motion.states), repeat_per_option(labels), clusters, noise
        )
        by_person = torch.unflatten(outputs, 0, (-1, options)).flatten(1, 2)
        futures = torch.unflatten(self.codec.decode_velocities(motion, by_person), 1, (options, -1))
        context = self.role.append_to(motion.states[:, -1], labels)
        return Proposals(motion.velocities, futures[:, 1:], context), futures[:, 0, :1]

    def _decode_outputs(
        self, states: Tensor, labels: Tensor, clusters: Tensor, noise: Tensor
    ) -> Tensor:
        conditioned_states = self.role.append_to(self.cluster.append_to(states, clusters), labels)
        sample_count = noise.shape[1]
        encoded = self.project(self.encoder(conditioned_states))[:, None].expand(
            -1, sample_count, -1
        )
        codes = conditioned_states[:, -1:, states.shape[2] :].expand(-1, sample_count, -1)
        hidden = torch.cat([encoded, noise * self.noise_gain], dim=2)
        outputs: Tensor = self.decoder(hidden.flatten(0, 1), codes.flatten(0, 1))
        return torch.unflatten(outputs, 0, (-1, sample_count))


class PathDiscriminator(nn.Module):
    """The GAN's discriminator, conditioned on the full path and its cluster."""

    def __init__(self, network: ClusterConditionedNetwork) -> None:
        super().__init__()
        window = network.shape.window
        self.cluster = ClassEmbedding(network.classes.count, network.cluster.size)
        self.step = nn.Sequential(nn.Linear(2, 16), nn.LeakyReLU(), nn.Flatten())
        width = 16 * (window.history - 1 + window.horizon) + self.cluster.size
        self.head = build_mlp([width, 64, 32, 32, 1], nn.LeakyReLU)

    def forward(self, motion: Motion, inputs: Inputs, future: Tensor) -> Tensor:
        steps = self.step(torch.cat([motion.velocities, future], dim=1))
        logits: Tensor = self.head(self.cluster.append_to(steps, inputs["clusters"]))
        return logits


class FuturePosterior(nn.Module):
    """The VAE's posterior, conditioned on the true future and its cluster."""

    def __init__(self, network: ClusterConditionedNetwork) -> None:
        super().__init__()
        self.cluster = ClassEmbedding(network.classes.count, network.cluster.size)
        self.encoder = LstmEncoder(2 + self.cluster.size, _WIDTH)
        self.head = nn.Linear(_WIDTH, 2 * network.noise_size)

    def forward(self, motion: Motion, inputs: Inputs, future: Tensor) -> Tensor:
        residuals = future - motion.current_velocity
        moments: Tensor = self.head(
            self.encoder(self.cluster.append_to(residuals, inputs["clusters"]))
        )
        return moments
