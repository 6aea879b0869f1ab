"""The Self-Conditioned GAN, which clusters segments in its discriminator's feature space."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.networks.layers.basic import (
    ClassEmbedding,
    build_mlp,
    compute_squared_distances,
)
from traj_predictor.predictors.cluster_conditioned.layers import TrajectoryClasses
from traj_predictor.predictors.common.clustering import Tracklets, fit_k_means
from traj_predictor.training.adversarial import GeneratorOutput, make_adversarial_specs
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.loop import TrainingPlan, run_training

_NOISE_SIZE = 8
_STEPS = 1500
_BATCH_SIZE = 128
_RECLUSTER_INTERVAL = 100
_RECONSTRUCTION_WEIGHT = 2.0


class SelfConditionedGan(nn.Module):
    """A GAN over standardised segments. Future segments are conditioned on the observed steps."""

    members: Tensor
    """The current zero-based cluster index of each training segment."""

    def __init__(self, classes: TrajectoryClasses, context: int, rows: int) -> None:
        super().__init__()
        self.classes = classes
        self.code = ClassEmbedding(classes.count, classes.count)
        self.generator = build_mlp([_NOISE_SIZE + context + classes.count, 64, 2 * classes.length])
        self.verdict = nn.Sequential(
            nn.Linear(classes.size, 64), nn.BatchNorm1d(64), nn.Tanh(), nn.Linear(64, classes.count)
        )
        self.register_buffer("members", torch.zeros(rows, dtype=torch.int64))

    def generate(self, context: Tensor, clusters: Tensor) -> Tensor:
        generator_input = torch.cat([context, torch.randn(len(context), _NOISE_SIZE)], dim=1)
        segments: Tensor = self.generator(self.code.append_to(generator_input, clusters + 1))
        return torch.unflatten(segments, 1, (-1, 2))

    def discriminate(self, segments: Tensor, clusters: Tensor) -> Tensor:
        """Return each segment's logit for its own cluster. `verdict` is the output head."""
        logits: Tensor = self.verdict(self.classes.space(segments))
        return logits.gather(1, clusters[:, None])


def fit_self_conditioned(
    classes: TrajectoryClasses, tracklets: Tracklets, job: TrainingJob, budget_fraction: float
) -> None:
    """Train `classes.space` and set `classes.centroids`."""
    real = classes.standardise(classes.extract_segments(*tracklets))
    observed = tracklets.observed.flatten(1)
    context = observed if classes.segment == "future" else observed[:, :0]
    gan = SelfConditionedGan(classes, context.shape[1], len(real))

    def run_generator() -> GeneratorOutput:
        rows = torch.randint(len(real), (_BATCH_SIZE,))
        clusters = gan.members[rows]
        fake = gan.generate(context[rows], clusters)
        loss = _RECONSTRUCTION_WEIGHT * functional.mse_loss(fake, real[rows])
        return GeneratorOutput(
            real[rows], fake, lambda segments: gan.discriminate(segments, clusters), loss
        )

    def update_clusters_if_due(step: int) -> None:
        if step % _RECLUSTER_INTERVAL == 0:
            _update_clusters(gan, real, job.settings.seed, first=step == 0)

    def compute_reconstruction_error() -> float:
        return float(functional.mse_loss(gan.generate(context, gan.members), real))

    optimizer_specs = make_adversarial_specs(
        [*gan.code.parameters(), *gan.generator.parameters()],
        [*classes.space.parameters(), *gan.verdict.parameters()],
        run_generator,
        learning_rate=3e-3,
    )
    run_training(
        TrainingPlan(
            gan,
            optimizer_specs,
            compute_reconstruction_error,
            _STEPS,
            "clusters",
            budget_fraction,
            update_clusters_if_due,
        ),
        job,
    )
    _update_clusters(gan, real, job.settings.seed, first=False)


def match_clusters(previous: Tensor, current: Tensor, count: int) -> Tensor:
    """Return the current cluster that matches each previous one, maximising total overlap."""
    overlap = torch.bincount(previous * count + current, minlength=count**2).view(count, count)
    return torch.tensor(linear_sum_assignment(overlap.numpy(), maximize=True)[1])


@torch.no_grad()
def _update_clusters(gan: SelfConditionedGan, real: Tensor, seed: int, *, first: bool) -> None:
    classes, training = gan.classes, gan.training
    # Batch normalisation statistics include generated segments; recompute them on real ones.
    torch.optim.swa_utils.update_bn([real], classes.space)
    points = classes.space.eval()(real)
    classes.space.train(training)
    initial_centroids = None
    if not first:
        sums = torch.zeros_like(classes.centroids).index_add(0, gan.members, points)
        initial_centroids = (
            sums / gan.members.bincount(minlength=classes.count).clamp(min=1)[:, None]
        )
    centroids = fit_k_means(points, classes.count, seed, initial_centroids)
    current = compute_squared_distances(points, centroids).argmin(dim=1)
    order = match_clusters(gan.members, current, classes.count)
    classes.centroids.copy_(centroids[order])
    gan.members.copy_(order.argsort()[current])
