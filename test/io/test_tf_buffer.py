import json
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from traj_predictor.core.errors import InputError
from traj_predictor.io.tf_buffer import NoTransformError, Transform, TransformBuffer

SYSTEM_PYTHON = ["env", "-i", "/usr/bin/python3"]
POINTS = np.array([[1.0, 2, 3], [-4, 0, 0.5], [0, 0, 0]])

deterministic = settings(derandomize=True, deadline=None, max_examples=60, database=None)
vectors = st.tuples(*[st.floats(-1.7, 1.7)] * 3)
transforms = st.builds(
    lambda translation, rotation: Transform(
        translation, tuple(Rotation.from_rotvec(rotation).as_quat())
    ),
    vectors,
    vectors,
)


@deterministic
@given(transforms, transforms)
def test_apply_compose_and_invert_match_scipy(first, second):
    transformed = Rotation.from_quat(first.rotation).apply(POINTS) + first.translation
    np.testing.assert_allclose(first.apply(POINTS), transformed, atol=1e-9)
    np.testing.assert_allclose(
        second.compose(first).apply(POINTS), second.apply(transformed), atol=1e-9
    )
    np.testing.assert_allclose(first.invert().apply(transformed), POINTS, atol=1e-9)


@deterministic
@given(transforms, transforms, st.floats(0, 1), st.sampled_from([1, -1]))
def test_interpolation_takes_shorter_arc(first, second, fraction, sign):
    second = second._replace(rotation=tuple(sign * component for component in second.rotation))
    expected = Slerp([0, 1], Rotation.from_quat([first.rotation, second.rotation]))(fraction)
    actual = Rotation.from_quat(first.interpolate(second, fraction).rotation)
    assert (expected.inv() * actual).magnitude() < 1e-6


@deterministic
@given(st.lists(transforms, min_size=4, max_size=4), st.permutations(range(4)), st.floats(0, 0.3))
def test_lookup_is_independent_of_insertion_order(samples, order, stamp):
    buffers = TransformBuffer(), TransformBuffer()
    for buffer, steps in zip(buffers, (range(4), order), strict=True):
        for step in steps:
            buffer.add("odom", "base", step / 10, samples[step])
    assert buffers[0].lookup("base", "odom", stamp) == buffers[1].lookup("base", "odom", stamp)


def test_lookup_matches_tf2():
    if subprocess.run([*SYSTEM_PYTHON, "-c", "import tf2_py"], capture_output=True).returncode:
        pytest.skip("Debian's python3-tf2 is not installed")
    rng, links = np.random.default_rng(0), []
    parents = {1: 0, 2: 1, 3: 2, 4: 2, 5: 4, 6: 0, 7: 3, 9: 8}
    for child, parent in parents.items():
        static = child in (3, 5)
        for stamp in np.sort(rng.uniform(100, 108, 1 if static else 30)):
            rotation = rng.normal(size=4)
            transform = (
                rng.normal(size=3).tolist(),
                (rotation / np.linalg.norm(rotation)).tolist(),
            )
            links.append((f"f{parent}", f"f{child}", stamp, transform, static))
    frames = [[f"f{n}" for n in rng.choice(10, 2, replace=False)] for _ in range(1000)]
    lookups = [(*pair, rng.uniform(99.5, 108.5)) for pair in frames]
    script = Path(__file__).parents[1] / "support/tf2_reference.py"
    request = json.dumps([links, lookups]).encode()
    references = json.loads(subprocess.check_output([*SYSTEM_PYTHON, script], input=request))

    buffer = TransformBuffer()
    for parent, child, stamp, transform, static in links:
        buffer.add(parent, child, stamp, Transform(*transform), static=static)
    assert 300 < references.count(None) < 700
    for lookup, reference in zip(lookups, references, strict=True):
        if reference is None:
            with pytest.raises(NoTransformError):
                buffer.lookup(*lookup)
        else:
            actual = buffer.lookup(*lookup).apply(POINTS)
            np.testing.assert_allclose(actual, Transform(*reference).apply(POINTS), atol=1e-4)


def test_path_passes_common_ancestor_and_cycles_terminate():
    buffer = TransformBuffer()
    for parent, child in ("ab", "bc", "ad", "xy", "yx"):
        buffer.add(parent, child, 0, Transform())
    assert buffer.find_path("d", "c") == list("cbad")
    with pytest.raises(NoTransformError, match="does not connect"):
        buffer.lookup("a", "x", 0)


def test_link_resets_on_clock_rewind_or_parent_change():
    buffer = TransformBuffer()
    for stamp, x in ((10, 1.0), (15, 1.0), (11, 2.0)):
        buffer.add("odom", "base", stamp, Transform((x, 0, 0)))
    with pytest.raises(NoTransformError, match=r"ends 1\.000 s before"):
        buffer.lookup("odom", "base", 12)
    buffer.add("map", "base", 12, Transform())
    assert buffer.list_ancestors("base") == ["base", "map"]


@pytest.mark.parametrize("transform", [Transform((np.nan, 0, 0)), Transform(rotation=(0, 0, 0, 0))])
def test_invalid_transforms_are_rejected(transform):
    with pytest.raises(InputError):
        TransformBuffer().add("a", "b", 0, transform)


def test_memory_is_bounded_and_last_ten_seconds_are_kept():
    buffer = TransformBuffer()
    tracemalloc.start()
    for step in range(10_000):
        buffer.add("odom", "base", step / 10, Transform((step / 10, 0, 0)))
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert allocated_bytes < 500_000
    assert buffer.lookup("odom", "base", 990.05).translation[0] == pytest.approx(990.05)


@pytest.mark.parametrize("stray_stamp", [0, 3600])
def test_stray_stamp_keeps_the_other_samples(stray_stamp):
    buffer = TransformBuffer()
    for stamp, x in ((10, 1.0), (10.1, 2.0), (stray_stamp, 9.0), (10.3, 4.0)):
        buffer.add("odom", "base", stamp, Transform((x, 0, 0)))
    assert buffer.lookup("odom", "base", 10.2).translation[0] == pytest.approx(3)
