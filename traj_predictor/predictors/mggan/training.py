"""Training of MG-GAN: generator, discriminator and Path Mode Network updates on each batch."""

import dataclasses
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from traj_predictor.io.ros_map import read_ros_map
from traj_predictor.networks.layers.motion import compute_norms
from traj_predictor.predictors.common.scene_network import select_motion_rows
from traj_predictor.predictors.common.scene_training import (
    SceneSampler,
    average_by_scene,
    compute_validation_score,
    train_scene_network,
)
from traj_predictor.predictors.mggan.map_patches import MapPatches
from traj_predictor.predictors.mggan.network import Discriminator, MgGanNetwork
from traj_predictor.predictors.mggan.predictor import MgGan
from traj_predictor.runtime.model_file import Model
from traj_predictor.training.adversarial import GeneratorOutput, make_adversarial_specs
from traj_predictor.training.dataset import Batch
from traj_predictor.training.job import TrainingJob
from traj_predictor.training.loop import OptimizerSpec, TrainingPlan
from traj_predictor.training.losses import compute_path_errors, select_best_sample
from traj_predictor.training.neural import build_trained_model, initialize_network

_STEPS = 3000
_BETAS = (0.5, 0.999)
_RESPONSIBILITY_METRES = 1.0
_MAP_DROPOUT = 0.1
# Keeps low-probability generators sampled, so that they can recover.
_MIN_GENERATOR_PROBABILITY = 0.02


def train(job: TrainingJob) -> Model:
    network = initialize_network(MgGan, job)
    assert isinstance(network, MgGanNetwork)
    settings, patches = job.card.settings, None
    if settings["map"]:
        patches = MapPatches(read_ros_map(settings["map"]), settings["patch_cell"])
    sampler = SceneSampler(MgGan, job, patches)
    sampler.fit_codec(network.codec)
    validation_batch = sampler.build_validation_batch()
    trainer = _GanTrainer(network, sampler, job).to(network.start.weight.device)

    classifier, discriminator = trainer.discriminator.classify, trainer.discriminator
    generator_modules = (network.encoder, network.start, network.generators, classifier)
    optimizer_specs = make_adversarial_specs(
        nn.ModuleList(generator_modules).parameters(),
        nn.ModuleList(
            [discriminator.encoder, discriminator.future, discriminator.judge]
        ).parameters(),
        trainer.run_generator,
        learning_rate=settings["learning_rate"],
        real_labels=(0.9, 1.0),
        fake_labels=(0.0, 0.1),
    )
    if settings["generators"] > 1:
        path_mode_parameters = nn.ModuleList([network.path_modes, network.encoder]).parameters()
        optimizer_specs.append(
            OptimizerSpec(
                path_mode_parameters, trainer.compute_path_mode_loss, settings["learning_rate"] / 2
            )
        )
    optimizer_specs = [dataclasses.replace(spec, betas=_BETAS) for spec in optimizer_specs]
    train_scene_network(
        TrainingPlan(
            trainer, optimizer_specs, lambda: trainer.compute_score(validation_batch), _STEPS
        ),
        job,
    )

    # Store only the file name, so that a shared model contains no local path.
    card = dataclasses.replace(job.card, settings={**settings, "map": Path(settings["map"]).name})
    return build_trained_model(network, dataclasses.replace(job, card=card))


class _GanTrainer(nn.Module):
    def __init__(self, network: MgGanNetwork, sampler: SceneSampler, job: TrainingJob) -> None:
        super().__init__()
        self.network, self._sampler, self._settings = network, sampler, job.card.settings
        self._generator_count, self._joint = self._settings["generators"], self._settings["joint"]
        self.discriminator = Discriminator(network, job.card.window.horizon, self._generator_count)
        self._batch: Batch = {}

    def run_generator(self) -> GeneratorOutput:
        """Find the best sample under `no_grad`; backpropagate through it and a random one."""
        self._batch = batch = self._sampler.sample_batch()
        if "patch" in batch:
            batch["patch"] *= torch.rand_like(batch["patch"][:, :1, :1, :1]) > _MAP_DROPOUT
        network, discriminator, complete = self.network, self.discriminator, batch["complete"]
        scene_motion, condition = network.encode(batch)
        motion = select_motion_rows(scene_motion, complete)
        condition = condition[complete]
        future = batch["future"][complete]
        with torch.no_grad():
            scenes, count = batch["scenes"][complete], self._settings["variety"]
            generators, noise = self._sample_generators(
                condition, scenes, count, _MIN_GENERATOR_PROBABILITY
            )
            offsets = network.decode_offsets(
                motion, self._generate_outputs(condition, generators, noise)
            )
            errors = compute_path_errors(offsets, future)
            errors = average_by_scene(errors, scenes) if self._joint else errors
        generators, noise = (
            torch.stack([select_best_sample(errors, samples)[1], samples[:, 0]], dim=1)
            for samples in (generators, noise)
        )
        outputs = self._generate_outputs(condition, generators, noise)
        variety_loss = (
            compute_norms(network.decode_offsets(motion, outputs[:, :1])[:, 0] - future)
            .sum(dim=1)
            .mean()
        )

        # Inverse-frequency weights give each generator an equal part of the adversarial gradient.
        fake, source = outputs[:, 1], generators[:, 1]
        counts = torch.bincount(source, minlength=self._generator_count)
        inverse_frequencies = len(source) / (counts[source] * counts.count_nonzero())
        weights = (self._settings["adversarial_weight"] * inverse_frequencies)[:, None, None]
        fake = fake.detach() + weights * (fake - fake.detach())

        context = discriminator.encoder(scene_motion, batch)[complete]
        source_logits = discriminator.classify(discriminator(context.detach(), fake))

        def discriminate(futures: Tensor) -> Tensor:
            # The generator update needs no gradient through the discriminator's encoders.
            discriminator_context = context.detach() if futures.requires_grad else context
            logits: Tensor = discriminator.judge(discriminator(discriminator_context, futures))
            return logits

        codec = network.codec
        real = (
            codec.differentiate_offsets(motion, future) - motion.current_velocity
        ) / codec.departure
        return GeneratorOutput(
            real, fake, discriminate, variety_loss + functional.cross_entropy(source_logits, source)
        )

    def compute_path_mode_loss(self, _: float) -> Tensor:
        """Cross-entropy with each generator's responsibility for the true future."""
        network, complete = self.network, self._batch["complete"]
        motion, condition = network.encode(self._batch)
        condition = condition[complete]
        with torch.no_grad():
            noise = self._sample_noise(condition, self._generator_count).transpose(0, 1)
            outputs = network.generate(
                condition.expand(self._generator_count, -1, -1), noise, slice(None)
            )
            offsets = network.decode_offsets(
                select_motion_rows(motion, complete), outputs.transpose(0, 1)
            )
            squares = (offsets - self._batch["future"][complete, None]).square().sum(dim=(2, 3))
        responsibilities = (-squares / (2 * _RESPONSIBILITY_METRES**2)).softmax(dim=1)
        return functional.cross_entropy(network.path_modes(condition), responsibilities)

    def compute_score(self, batch: Batch) -> float:
        motion, condition = self.network.encode(batch)
        samples = self._sample_generators(condition, batch["scenes"], self._settings["samples"], 0)
        offsets = self.network.decode_offsets(motion, self._generate_outputs(condition, *samples))
        return compute_validation_score(offsets, batch, joint=self._joint)

    def _sample_generators(
        self, condition: Tensor, scenes: Tensor, count: int, min_probability: float
    ) -> tuple[Tensor, Tensor]:
        """Sample (N, count) generator indices from the Path Mode Network, and noise for each."""
        probabilities = (
            self.network.path_modes(condition)
            .softmax(dim=1)
            .nan_to_num(1)
            .clamp(min=min_probability)
        )
        generators = torch.multinomial(probabilities, count, replacement=True)
        noise = self._sample_noise(condition, count)
        return generators, noise[torch.searchsorted(scenes, scenes)] if self._joint else noise

    def _sample_noise(self, condition: Tensor, count: int) -> Tensor:
        return torch.randn(len(condition), count, self._settings["latent"], device=condition.device)

    def _generate_outputs(self, condition: Tensor, generators: Tensor, noise: Tensor) -> Tensor:
        """Return (N, S, T, 2) outputs, each from the generator sampled for it."""
        order = generators.flatten().argsort()
        counts = torch.bincount(generators.flatten(), minlength=self._generator_count).tolist()
        conditions = torch.split(condition.index_select(0, order // generators.shape[1]), counts)
        noises = torch.split(noise.flatten(0, 1)[order], counts)
        parts = [
            self.network.generate(
                conditions[index][None], noises[index][None], slice(index, index + 1)
            )[0]
            for index in range(self._generator_count)
            if counts[index]
        ]
        return torch.unflatten(
            torch.cat(parts).index_select(0, order.argsort()), 0, generators.shape
        )
