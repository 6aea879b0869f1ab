"""Semantic segmentation of overhead images by retrieval, smoothed with a Potts model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from scipy import sparse
from skimage import segmentation, transform
from sklearn.cluster import MiniBatchKMeans
from sklearn.neighbors import KNeighborsClassifier

from traj_predictor.core.archive import Archive, ArchiveFormat
from traj_predictor.core.arrays import Array, Floats, Ints
from traj_predictor.core.errors import InputError
from traj_predictor.core.limits import MAX_MODEL_BYTES
from traj_predictor.site.transfer import appearance
from traj_predictor.site.transfer.patches import MAX_CLASSES

_FORMAT = ArchiveFormat("scene parser", 1, MAX_MODEL_BYTES, InputError)
_MAX_SIDE, _MIN_SIDE = 512, 32
_PIXELS_PER_SUPERPIXEL = 150
_CODEBOOK_SIZE = 64
_DESCRIPTORS_PER_IMAGE = 3000
_RETRIEVED_IMAGE_COUNT = 5
_NEIGHBOUR_COUNT = 9
_SMOOTHNESS = 2.0
_MEAN_FIELD_ITERATIONS = 10


@dataclass(frozen=True)
class SceneParser:
    """A fitted parser, stored as arrays without pickle. Images are (rows, columns, 3) uint8."""

    codebook: Floats
    gists: Floats
    """One row per training image."""
    features: Floats
    """One row per training superpixel, like `labels` and `pictures` (its image index)."""
    labels: Ints
    pictures: Ints

    def __post_init__(self) -> None:
        count = self.labels.size
        expected = [
            (self.codebook, (_CODEBOOK_SIZE, appearance.TEXTURE_WIDTH)),
            (self.gists, (self.pictures.max(initial=0) + 1, appearance.GIST_WIDTH)),
            (self.features, (count, appearance.COLOUR_WIDTH + _CODEBOOK_SIZE)),
            (self.labels, (count,)),
            (self.pictures, (count,)),
        ]
        if not all(array.shape == shape and np.isfinite(array).all() for array, shape in expected):
            raise InputError(
                "the scene parser is damaged: its arrays must be finite with shapes "
                f"{[shape for _, shape in expected]}, got {[array.shape for array, _ in expected]}"
            )

    @classmethod
    def fit(cls, examples: Sequence[tuple[Array, Ints]]) -> "SceneParser":
        """Fit to (image, label image) pairs of equal size."""
        images = [_downscale(image) for image, _ in examples]
        rng = np.random.default_rng(0)
        descriptors = [
            rng.choice(
                appearance.compute_textures(image).reshape(-1, appearance.TEXTURE_WIDTH),
                _DESCRIPTORS_PER_IMAGE,
            )
            for image in images
        ]
        kmeans = MiniBatchKMeans(_CODEBOOK_SIZE, n_init=1, random_state=0).fit(
            np.concatenate(descriptors)
        )
        features, labels = [], []
        for image, (_, label_image) in zip(images, examples, strict=True):
            superpixels = _compute_superpixels(image)
            features.append(
                appearance.compute_superpixel_features(image, superpixels, kmeans.cluster_centers_)
            )
            labels.append(
                _find_majority_labels(_resize_labels(label_image, superpixels.shape), superpixels)
            )
        return cls(
            kmeans.cluster_centers_,
            np.stack([appearance.compute_gist(image) for image in images]),
            np.concatenate(features),
            np.concatenate(labels),
            np.arange(len(labels)).repeat([len(image_labels) for image_labels in labels]),
        )

    @classmethod
    def read(cls, path: Path) -> "SceneParser":
        with _FORMAT.open(path) as archive:
            return cls(*(archive.arrays[field.name] for field in fields(cls)))

    def write(self, path: Path) -> None:
        _FORMAT.write(path, Archive({}, asdict(self)))

    def parse(self, image: Array) -> Ints:
        """Return a label for each pixel of `image`."""
        downscaled = _downscale(image)
        gist_distances = np.linalg.norm(self.gists - appearance.compute_gist(downscaled), axis=1)
        retrieved = np.isin(self.pictures, gist_distances.argsort()[:_RETRIEVED_IMAGE_COUNT])
        classifier = KNeighborsClassifier(
            min(_NEIGHBOUR_COUNT, int(retrieved.sum())), weights="distance"
        )
        classifier.fit(self.features[retrieved], self.labels[retrieved])

        superpixels = _compute_superpixels(downscaled)
        features = appearance.compute_superpixel_features(downscaled, superpixels, self.codebook)
        costs = -np.log(classifier.predict_proba(features) + 0.02)
        labels = classifier.classes_[
            _run_mean_field(costs, _compute_pairwise_costs(superpixels, features))
        ]
        return _resize_labels(labels[superpixels], image.shape[:2])


def _downscale(image: Array) -> Array:
    scale = min(_MAX_SIDE / max(image.shape[:2]), 1)
    if min(image.shape[:2]) * scale < _MIN_SIDE:
        raise InputError(
            f"an image of {image.shape[1]} x {image.shape[0]} is too narrow to parse: "
            f"its shorter side must be at least {_MIN_SIDE} pixels after downscaling"
        )
    downscaled = transform.rescale(image.astype(np.float32), scale, channel_axis=2)
    return np.asarray(np.rint(downscaled), np.uint8)


def _resize_labels(labels: Ints, shape: tuple[int, ...]) -> Ints:
    resized: Ints = transform.resize(labels, shape, 0, anti_aliasing=False, preserve_range=True)
    return resized


def _compute_superpixels(image: Array) -> Ints:
    count = image[..., 0].size // _PIXELS_PER_SUPERPIXEL
    regions: Ints = segmentation.slic(image, count, compactness=20, sigma=1, start_label=0)
    return regions


def _find_majority_labels(labels: Ints, superpixels: Ints) -> Ints:
    classes, class_indices = np.unique(labels, return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"a label image has {len(classes)} labels, past the limit of {MAX_CLASSES}"
        )
    majority: Ints = classes[
        appearance.count_pairs(superpixels, class_indices, len(classes)).argmax(axis=1)
    ]
    return majority


def _compute_pairwise_costs(superpixels: Ints, features: Floats) -> "sparse.csr_matrix[np.float64]":
    """Return label disagreement costs of adjacent superpixels, high where they are similar."""
    first = np.append(superpixels[1:], superpixels[:, 1:])
    second = np.append(superpixels[:-1], superpixels[:, :-1])
    adjacent = np.stack([first, second])[:, first != second]
    pairs = np.unique(np.concatenate([adjacent, adjacent[::-1]], axis=1), axis=1)
    contrasts = ((features[pairs[0]] - features[pairs[1]]) ** 2).sum(axis=1)
    costs = _SMOOTHNESS * np.exp(-contrasts / (contrasts.mean() + 1e-9))
    return sparse.csr_matrix((costs, (pairs[0], pairs[1])), (len(features), len(features)))


def _run_mean_field(costs: Floats, pairwise_costs: "sparse.csr_matrix[np.float64]") -> Ints:
    """Run damped mean-field inference in the Potts model."""
    beliefs = np.zeros_like(costs)
    for _ in range(_MEAN_FIELD_ITERATIONS):
        weights = np.exp(pairwise_costs @ beliefs - costs)
        beliefs = (beliefs + weights / weights.sum(axis=1, keepdims=True)) / 2
    labels: Ints = beliefs.argmax(axis=1)
    return labels
