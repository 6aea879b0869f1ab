"""Appearance descriptors of overhead images and their superpixels."""

import numpy as np
from scipy import sparse
from skimage import color, feature, filters, transform
from sklearn.neighbors import NearestNeighbors

from traj_predictor.core.arrays import Array, Floats, Ints

TEXTURE_WIDTH = 72

_GIST_PIXELS, _GIST_BLOCKS = 64, 4
_GIST_FILTERS = [(f, turn * np.pi / 4) for f in (0.12, 0.25) for turn in range(4)]
_COLOUR_BINS = 8
_TEXTURE_STEP, _TEXTURE_RADIUS = 3, 6
_NEAREST_WORD_COUNT = 5
_TEXTURE_WEIGHT = 0.5

GIST_WIDTH = len(_GIST_FILTERS) * _GIST_BLOCKS**2 + 3 * _COLOUR_BINS
COLOUR_WIDTH = 3 * _COLOUR_BINS


def compute_gist(image: Array) -> Floats:
    """Return a global image descriptor: block-wise Gabor energy and colour histograms."""
    thumbnail = transform.resize(image, (_GIST_PIXELS, _GIST_PIXELS))
    grey = color.rgb2gray(thumbnail)
    energies = [np.hypot(*filters.gabor(grey, *parameters)) for parameters in _GIST_FILTERS]
    block = _GIST_PIXELS // _GIST_BLOCKS
    blocks = transform.downscale_local_mean(np.stack(energies), (1, block, block))
    colours = _compute_colour_histograms(thumbnail, np.zeros(grey.shape, int))
    return np.append(_normalize_rows(blocks.reshape(1, -1)), colours)


def compute_textures(image: Array) -> Floats:
    """Return (rows, columns, TEXTURE_WIDTH) dense DAISY descriptors on a subsampled grid."""
    grey = np.pad(color.rgb2gray(image), _TEXTURE_RADIUS, "reflect")
    descriptors = feature.daisy(grey, _TEXTURE_STEP, _TEXTURE_RADIUS, 2, 4, normalization="off")
    # The offset prevents normalization from amplifying noise on smooth surfaces.
    norms = np.linalg.norm(descriptors, axis=-1, keepdims=True)
    scaled: Floats = (descriptors / (norms + 1)).astype(np.float32)
    return scaled


def compute_superpixel_features(image: Array, superpixels: Ints, codebook: Floats) -> Floats:
    """Return each superpixel's colour histograms and max-pooled texture codes."""
    words, weights = _encode_llc(compute_textures(image).reshape(-1, TEXTURE_WIDTH), codebook)
    superpixel_ids = superpixels[::_TEXTURE_STEP, ::_TEXTURE_STEP].reshape(-1, 1)
    pooled = np.zeros((superpixels.max() + 1, len(codebook)))
    np.maximum.at(pooled, (superpixel_ids, words), weights)
    parts = [
        _compute_colour_histograms(image / 255, superpixels),
        _TEXTURE_WEIGHT * _normalize_rows(pooled),
    ]
    return np.concatenate(parts, axis=1).astype(np.float32)


def count_pairs(rows: Ints, columns: Ints, width: int) -> Floats:
    """Return the occurrence count of each (row, column) pair."""
    pairs = np.ones(rows.size), (rows.ravel(), columns.ravel())
    counts: Floats = sparse.coo_matrix(pairs, (rows.max() + 1, width)).toarray()
    return counts


def _encode_llc(descriptors: Floats, codebook: Floats) -> tuple[Ints, Floats]:
    """Apply locality-constrained linear coding. Return the nearest codewords and their weights."""
    index = NearestNeighbors(n_neighbors=_NEAREST_WORD_COUNT).fit(codebook)
    words = index.kneighbors(descriptors, return_distance=False)
    offsets = codebook[words].astype(float) - descriptors[:, None]
    gram = offsets @ offsets.swapaxes(1, 2)
    gram += (1e-3 * np.einsum("nkk->n", gram)[:, None, None] + 1e-9) * np.eye(_NEAREST_WORD_COUNT)
    weights = np.linalg.solve(gram, np.ones((*words.shape, 1)))[..., 0]
    return words, weights / weights.sum(axis=1, keepdims=True)


def _compute_colour_histograms(image: Floats, regions: Ints) -> Floats:
    bins = np.minimum(image * _COLOUR_BINS, _COLOUR_BINS - 1).astype(int)
    counts = [count_pairs(regions, bins[..., channel], _COLOUR_BINS) for channel in range(3)]
    return _normalize_rows(np.sqrt(np.concatenate(counts, axis=1)))


def _normalize_rows(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
    return scaled
