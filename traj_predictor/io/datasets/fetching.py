"""Downloads and verifies one pinned file."""

import gzip
import hashlib
import tempfile
import zlib
from pathlib import Path
from urllib.parse import quote

import pooch

from traj_predictor.core.errors import InputError
from traj_predictor.core.files import atomic_write
from traj_predictor.io.datasets.catalogue import PinnedFile

_TIMEOUT_SECONDS = 30


def fetch_file(file: PinnedFile, directory: Path, host: str) -> bool:
    """Download `file` into `directory`. Returns False if it already exists there.

    The file is written atomically after its checksum is verified, and is never overwritten.
    """
    path, url = directory / file.path, f"{host.rstrip('/')}/{quote(file.source)}"
    if path.exists():
        if _compute_sha256(path) != file.sha256:
            raise InputError(f"{path} has an unexpected SHA-256; move or delete it and retry")
        return False
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    with tempfile.TemporaryDirectory() as temporary_directory:
        try:
            downloaded = pooch.retrieve(
                url, f"sha256:{file.sha256}", "file", temporary_directory, None, downloader
            )
        except OSError as error:
            raise InputError(f"cannot fetch {url}: {error}; retry to resume") from None
        except ValueError:
            raise InputError(f"{url} does not match its checksum and was discarded") from None
        content = Path(downloaded).read_bytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as temporary:
        temporary.write_bytes(gzip.compress(content, 6) if path.suffix == ".gz" else content)
    return True


def _compute_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            while block := stream.read(2**20):
                digest.update(block)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return ""
    return digest.hexdigest()
