"""Label encoding and deterministic noise, shared by several predictors."""

import functools
import math
import zlib
from collections.abc import Sequence

import numpy as np

from traj_predictor.core.arrays import Floats, Ints, Strings
from traj_predictor.core.windows import Windows

_NOISE_OFFSET_COUNT = 2**16


def encode_labels(labels: Strings, vocabulary: tuple[str, ...]) -> Ints:
    """Map `labels` to 1-based indices in `vocabulary`, and unknown labels to 0."""
    indices = map(_encode_label, labels.ravel().tolist(), [vocabulary] * labels.size)
    return np.fromiter(indices, np.int64, labels.size).reshape(labels.shape)


def normalize_label(name: str) -> str:
    """Remove case and punctuation, which differ between data sources."""
    return "".join(filter(str.isalnum, name.casefold())) or name


@functools.lru_cache(maxsize=4096)
def _encode_label(label: str, vocabulary: tuple[str, ...]) -> int:
    normalized = [normalize_label(name) for name in vocabulary]
    return (
        normalized.index(normalize_label(label)) + 1 if normalize_label(label) in normalized else 0
    )


def sample_seeded_noise(windows: Windows, shape: Sequence[int]) -> Floats:
    """Return (N, *shape) standard normal values that depend only on each row's id and stamp."""
    return get_noise(compute_noise_offsets(windows), shape)


def compute_noise_offsets(windows: Windows) -> Ints:
    """Return each row's (N,) offset into the noise sequence."""
    milliseconds = np.round(windows.stamps * 1000).tolist()
    offsets = [
        zlib.crc32(f"{track_id} {stamp}".encode(errors="replace")) % _NOISE_OFFSET_COUNT
        for track_id, stamp in zip(windows.ids, milliseconds, strict=True)
    ]
    return np.array(offsets, np.int64)


def get_noise(offsets: Ints, shape: Sequence[int]) -> Floats:
    return _get_noise_windows(math.prod(shape))[offsets].reshape(len(offsets), *shape)


def make_noise_sequence(size: int) -> Floats:
    """Return a fixed sequence that is long enough for `size` values at any offset."""
    # RandomState's stream is frozen, so results are reproducible across NumPy releases.
    return np.random.RandomState(0).standard_normal(_NOISE_OFFSET_COUNT + size).astype(np.float32)


@functools.lru_cache(maxsize=8)
def _get_noise_windows(size: int) -> Floats:
    """Return sliding windows of the sequence. A lookup is much faster than seeding a generator."""
    return np.lib.stride_tricks.sliding_window_view(make_noise_sequence(size), size)
