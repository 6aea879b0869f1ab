"""Container for model, site and parser files: a zip of a JSON card and arrays, without pickle."""

import io
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from traj_predictor.core.arrays import Array
from traj_predictor.core.errors import TrajPredictorError
from traj_predictor.core.files import atomic_write

_CARD_FILENAME = "card.json"
_MAX_CARD_BYTES = 16 * 2**20
_ARRAY_PREFIX, _ARRAY_SUFFIX = "weights/", ".npy"
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
    TypeError,
    ValueError,
)


@dataclass(frozen=True)
class Archive:
    card: dict[str, Any]
    arrays: Mapping[str, Array]
    attachments: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class ArchiveFormat:
    name: str
    version: int
    max_bytes: int
    error_type: type[TrajPredictorError]
    compression: int = zipfile.ZIP_DEFLATED
    min_version: int | None = None
    """The oldest version that `open` accepts. By default, `version`."""

    def write(self, path: Path, archive: Archive) -> None:
        members = {
            _CARD_FILENAME: json.dumps({"format": self.version, **archive.card}, indent=2).encode()
        }
        for name, values in archive.arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, values, allow_pickle=False)
            members[_ARRAY_PREFIX + name + _ARRAY_SUFFIX] = buffer.getvalue()
        with atomic_write(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as zip_file:
            for name, content in {**members, **archive.attachments}.items():
                # A default ZipInfo has a fixed timestamp, which makes the output reproducible.
                zip_file.writestr(zipfile.ZipInfo(name), content, self.compression)

    @contextmanager
    def open(self, path: Path) -> Iterator[Archive]:
        """Yield the archive at `path`, raising `error_type` if it is unreadable or corrupt.

        A KeyError, TypeError or ValueError in the `with` block is also reported as corruption.
        """
        try:
            with zipfile.ZipFile(path) as zip_file:
                yield self._unpack(zip_file, path)
        except self.error_type:
            raise
        except OSError as error:
            raise self.error_type(f"cannot read {path}: {error.strerror or error}") from error
        except _CORRUPTION_ERRORS as error:
            raise self.error_type(
                f"{path} is damaged or is not a {self.name} file: {error}"
            ) from error

    def _unpack(self, zip_file: zipfile.ZipFile, path: Path) -> Archive:
        if sum(member.file_size for member in zip_file.infolist()) > self.max_bytes:
            raise self.error_type(
                f"{path} unpacks to more than the limit of {self.max_bytes // 2**20} MB"
            )
        if zip_file.getinfo(_CARD_FILENAME).file_size > _MAX_CARD_BYTES:
            raise ValueError(f"its card exceeds the limit of {_MAX_CARD_BYTES // 2**20} MB")
        members = {member.filename: read_member(zip_file, member) for member in zip_file.infolist()}
        card = dict(json.loads(members.pop(_CARD_FILENAME)))
        version = card.pop("format")
        if version not in range(self.min_version or self.version, self.version + 1):
            raise self.error_type(
                f"{path} has format version {version} and this release reads {self.version}; "
                "upgrade traj_predictor"
            )
        arrays = {
            name[len(_ARRAY_PREFIX) : -len(_ARRAY_SUFFIX)]: parse_npy(members.pop(name))
            for name in list(members)
            if name.startswith(_ARRAY_PREFIX)
        }
        return Archive(card, arrays, members)


def read_member(zip_file: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Decompress at most the declared size. `ZipFile.read` truncates only after decompressing."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is compressed with a method other than deflate")
    with zip_file.open(member) as stream:
        return stream.read(member.file_size)


def parse_npy(content: bytes) -> Array:
    """Parse a .npy without copying. `np.load` would allocate the size in its untrusted header."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(content, dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if fortran_order else "C")
