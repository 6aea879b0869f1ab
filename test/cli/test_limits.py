"""Oversized input is rejected, in a process whose memory limit is too low to load it."""

import subprocess
import sys
import zipfile

import pytest

from traj_predictor.core.limits import MAX_MODEL_BYTES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs /proc")

MEMORY_LIMITED_SCRIPT = """
import itertools, resource, sys
from pathlib import Path
from types import SimpleNamespace as Message
import numpy as np, pandas, PIL.Image, scipy.spatial
import traj_predictor.cli.commands.predict
from traj_predictor.cli.main import main
from traj_predictor.core.errors import TrajPredictorError
from traj_predictor.core.pose import Pose
from traj_predictor.io.messages.occupancy import parse_occupancy_grid
from traj_predictor.pipeline import Pipeline

pipeline = Pipeline.load("general")
pandas.read_csv("walk.csv")
pages = int(Path("/proc/self/statm").read_text().split()[0])
limit = pages * resource.getpagesize() + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

def predict(*arguments):
    main(["predict", "--out", "out.csv", *arguments])

try:
    exec(sys.argv[1])
except TrajPredictorError as error:
    sys.exit(str(error))
"""


@pytest.fixture(scope="module")
def run_with_memory_limit(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    for name, ids in {"walk": ["a"], "crowd": range(2001), "long": ["é" * 129]}.items():
        rows = [f"{t},{track_id},{n + t},0\n" for t in range(3) for n, track_id in enumerate(ids)]
        (directory / f"{name}.csv").write_text("time,id,x,y\n" + "".join(rows), encoding="utf-8")
    with (
        zipfile.ZipFile(
            directory / "big.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as archive,
        archive.open("card.json", "w") as member,
    ):
        for _ in range(MAX_MODEL_BYTES // 2**20 + 1):
            member.write(bytes(2**20))
    (directory / "big.pgm").write_bytes(b"P5 12000 12000 255\n")
    (directory / "big.yaml").write_text(
        "{image: big.pgm, resolution: 1, origin: [0, 0, 0], occupied_thresh: 0.6, free_thresh: 0.2}"
    )

    def run(code):
        command = [sys.executable, "-c", MEMORY_LIMITED_SCRIPT, code]
        return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("predict('crowd.csv')", "limit of 2,000"),
        ("pipeline.update(0, range(10**9), np.broadcast_to(0.0, (10**9, 2)))", "limit of 2,000"),
        ("predict('long.csv')", "limit of 256 bytes"),
        ("pipeline.update(0, ['a'], [[0, 0]], ['x' * 10**7])", "limit of 256 bytes"),
        ("predict('walk.csv', '--modes', '1000000000')", "between 1 and 100"),
        ("predict('walk.csv', '--model', 'big.zip')", "limit of 256 MB"),
        ("predict('walk.csv', '--site-file', 'big.zip')", "limit of 192 MB"),
        ("predict('walk.csv', '--map', 'big.yaml')", "limit of 100,000,000 cells"),
        (
            "parse_occupancy_grid(Message(info=Message(width=10**5, height=10**5, "
            "origin=Message(orientation=None)), data=range(10**10)))",
            "limit of 100,000,000 cells",
        ),
    ],
)
def test_input_over_limit_is_rejected_in_one_line(run_with_memory_limit, code, limit):
    result = run_with_memory_limit(code)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert limit in line


def test_memory_limit_is_effective(run_with_memory_limit):
    assert "MemoryError" in run_with_memory_limit("bytearray(256 * 2**20)").stderr


def test_unbounded_new_ids_stay_within_track_limit(run_with_memory_limit):
    code = """
for frame in range(40):
    ids = [f"{frame} {n}" for n in range(2000)]
    pipeline.observe(frame / 30, ids, np.random.default_rng(frame).random((2000, 2)) * 50)
print(pipeline.forecast().ids == ids)
"""
    result = run_with_memory_limit(code)
    assert result.stdout.strip() == "True", result.stderr


def test_site_memory_stays_within_size_limit_on_unbounded_site(run_with_memory_limit):
    code = """
rng = np.random.default_rng(0)
memory = pipeline.predictor.memory
for _ in range(40):
    starts = rng.random((2000, 2)) @ [[1e5], [1e5j]]
    history = starts + 0.4 * np.arange(memory.history_steps)
    memory.accumulate(history, np.full(2000, memory.history_steps))
print(sum(values.nbytes for values in memory.counts.as_arrays().values()) / 2**20)
"""
    result = run_with_memory_limit(code)
    assert 10 < float(result.stdout or 0) < 64, result.stderr
