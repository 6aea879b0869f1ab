"""The on-disk cache from which studies resume, keyed on data, settings and code.

A key is a sequence that starts with the study's name and holds every input of the result.
Files, arrays, windows and models in it are hashed by content. The code is hashed automatically.
"""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

import traj_predictor
from traj_predictor.benchmarks.study import StudySettings, map_jobs
from traj_predictor.core.files import atomic_write
from traj_predictor.runtime.model_file import Model, read_model, write_model
from traj_predictor.training.recordings import open_checkpoint_directory

Result = TypeVar("Result")
Key = Sequence[object]

_SOURCE_ROOT = Path(traj_predictor.__file__).parent
# No cached result depends on these packages.
_UNHASHED_PACKAGES = ("cli", "msg", "ros")
# Simulated data differs in its last digits between machines, and a cache may be copied to another.
_FLOAT_SCALE = 2**16


def get_or_compute(settings: StudySettings, key: Key, compute: Callable[[], Result]) -> Result:
    """Return the cached result for `key`, or call `compute`. The result must be JSON-compatible."""
    return get_or_compute_all(settings, [(key, compute)])[0]


def get_or_compute_all(
    settings: StudySettings, jobs: Sequence[tuple[Key, Callable[[], Result]]]
) -> list[Result]:
    """`get_or_compute` for independent jobs, in parallel if `settings` allows it."""
    paths = [settings.prepare_output_path(f"{key[0]}/{hash_key(key)}.json") for key, _ in jobs]
    missing = {path: job[1] for path, job in zip(paths, jobs, strict=True) if not path.exists()}
    results = map_jobs(settings, lambda compute: compute(), list(missing.values()))
    for path, result in zip(missing, results, strict=True):
        with atomic_write(path) as temporary:
            temporary.write_text(json.dumps(result))
    return [json.loads(path.read_text()) for path in paths]


def get_or_train_model(path: Path, key: Key, train: Callable[[Path], Model]) -> Model:
    """Return the model at `path`, training it first unless it was trained for `key`.

    `train` receives a checkpoint directory, which is preserved if training is interrupted.
    """
    digest, digest_path = hash_key(key), path.with_suffix(".key")
    if not (path.exists() and digest_path.exists() and digest_path.read_text() == digest):
        with open_checkpoint_directory(path) as checkpoint_root:
            checkpoint_root.mkdir(exist_ok=True)
            model = train(checkpoint_root / digest)
            digest_path.unlink(missing_ok=True)
            write_model(model, path)
            digest_path.write_text(digest)
    return read_model(path)


def hash_key(key: Key) -> str:
    """A digest of `key` and of the package's source code."""
    digest = hashlib.sha256(_hash_source_code())
    for chunk in _serialize(key):
        digest.update(hashlib.sha256(chunk).digest())
    return digest.hexdigest()[:16]


@functools.cache
def _hash_source_code() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(_SOURCE_ROOT.rglob("*.py")):
        if path.relative_to(_SOURCE_ROOT).parts[0] not in _UNHASHED_PACKAGES:
            digest.update(path.read_bytes())
    return digest.digest()


def _serialize(value: object) -> Iterator[bytes]:
    if isinstance(value, Path):
        yield value.read_bytes()
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray):
        yield repr(value.shape).encode()
        if value.dtype.kind in "fc":
            # The scale overflows float16. Adding zero turns -0.0 into 0.0.
            scaled = value.astype(np.promote_types(value.dtype, np.float32)) * _FLOAT_SCALE
            yield (np.nan_to_num(np.rint(scaled), nan=np.inf) + 0.0).tobytes()
        else:
            yield repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from _serialize({field.name: getattr(value, field.name) for field in fields})
    elif isinstance(value, Mapping):
        yield from _serialize(sorted(value.items()))
    elif isinstance(value, list | tuple):
        yield f"{len(value)} items".encode()
        for item in value:
            yield from _serialize(item)
    else:
        yield repr(value).encode()
