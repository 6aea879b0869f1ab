import gzip
import hashlib
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from click.testing import CliRunner
from support.commands import run_command

from traj_predictor.cli.main import main
from traj_predictor.io.datasets import catalogue
from traj_predictor.io.datasets.fetching import fetch_file

CONTENTS = {"thor/runs/a b.csv": b"0,1,2,3\n", "thor/packed.txt.gz": b"4 5 6\n" * 99}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback mirror that serves two fake files as the data set thor."""
    root, rows = tmp_path / "served", ["path,source,bytes,sha256"]
    root.mkdir()
    for index, (path, content) in enumerate(CONTENTS.items()):
        (root / f"file #{index}").write_bytes(content)
        rows.append(f"{path},file #{index},{len(content)},{hashlib.sha256(content).hexdigest()}")
    (tmp_path / "sources.csv").write_text("\n".join(rows))
    monkeypatch.setattr(catalogue, "_SOURCES", tmp_path / "sources.csv")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        host = f"http://127.0.0.1:{server.server_port}"
        yield root, ["data", "fetch", "thor", "--data", str(tmp_path / "data"), "--host", host]
        server.shutdown()


def get_error_line(arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 1
    return result.output.splitlines()[-1]


def test_fetch_prints_terms_and_downloads_once(mirror, tmp_path):
    root, arguments = mirror
    output = run_command(*arguments)
    for part in ("Rudenko", "No licence is stated", "2 fetched and 0 checked", "Manual steps"):
        assert part in output
    plain, compressed = ((tmp_path / "data" / path).read_bytes() for path in CONTENTS)
    assert [plain, gzip.decompress(compressed)] == list(CONTENTS.values())
    (root / "file #0").unlink()
    assert "0 fetched and 2 checked" in run_command(*arguments)
    assert re.search(r"thor +2 of 2", run_command("data", "list", "--data", tmp_path / "data"))


def test_failed_download_leaves_no_file_and_resumes(mirror, tmp_path):
    root, arguments = mirror
    (root / "file #1").write_bytes(b"something else")
    assert "does not match its checksum" in get_error_line(arguments)
    (root / "file #1").unlink()
    assert "404" in get_error_line(arguments)
    assert [path.name for path in (tmp_path / "data").rglob("*.*")] == ["a b.csv"]
    (root / "file #1").write_bytes(CONTENTS["thor/packed.txt.gz"])
    assert "1 fetched and 1 checked" in run_command(*arguments)


def test_existing_file_with_other_content_is_preserved(mirror, tmp_path):
    existing = tmp_path / "data/thor/packed.txt.gz"
    existing.parent.mkdir(parents=True)
    existing.write_text("mine")
    assert "move or delete it" in get_error_line(mirror[1])
    assert existing.read_text() == "mine"


@pytest.mark.parametrize("name", catalogue.DATA_SETS)
def test_pinned_checksums_match_local_files(data, name):
    files = catalogue.list_pinned_files(name)
    assert files or catalogue.DATA_SETS[name].manual_steps
    for file in files:
        assert re.match(r"[^/]+/[^/]+/[0-9a-f]{40}/", file.source)
    present = [file for file in files if (data / file.path).exists()]
    if files and not present:
        pytest.skip(f"{name} has not been fetched")
    assert not any(fetch_file(file, data, host="") for file in present)
