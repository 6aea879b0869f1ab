import numpy as np
import pytest
from support.overhead import PAVING, ROOF, SIDE, make_photograph, make_strip_map, make_strip_scene

from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.site.maps.navigation import MOVES
from traj_predictor.site.transfer.patches import PatchLibrary, TransferSettings


def make_library(**settings):
    return PatchLibrary([(make_strip_map(), make_strip_scene(0))], TransferSettings(**settings))


def measure_flow(navigation, angle, lateral_offset, middle=SIDE / 2 * (1 + 1j)):
    """Return the move count and mean velocity on a line parallel to the strip's centre line."""
    line = middle + (np.linspace(-12, 12, 40) + 1j * lateral_offset) * np.exp(1j * angle)
    sums = navigation.get_sums(np.stack([line.real, line.imag], axis=1), None, 0).sum(axis=0)
    bearings = np.exp(1j * (np.linspace(0, 2 * np.pi, 16, endpoint=False) - angle))
    return sums[MOVES], sums[navigation.speeds] @ bearings / max(sums[MOVES], 1e-9)


@pytest.mark.parametrize("degrees", [0, 25, 90, 140])
def test_right_hand_traffic_transfers_to_a_rotated_strip(degrees):
    angle = np.radians(degrees)
    transferred = make_library().transfer_map(make_strip_scene(angle))
    (on_strip, right), (_, left), (off_strip, _) = (
        measure_flow(transferred, angle, lateral_offset) for lateral_offset in (-1, 1, 6)
    )
    assert right == pytest.approx(1.25, abs=0.15)
    assert left == pytest.approx(-1.25, abs=0.15)
    assert off_strip < 0.01 * on_strip


def test_a_scene_may_be_rotated_by_its_origin():
    scene, origin = make_strip_scene(0), Pose(100, -50, 1.0)
    transferred = make_library().transfer_map(Grid(scene.values, scene.cell, origin))
    middle = complex(*origin.apply(np.full(2, SIDE / 2)))
    assert measure_flow(transferred, 1.0, -1, middle)[1] == pytest.approx(1.25, abs=0.15)


def test_without_orientation_directions_stay_tied_to_the_axes():
    transferred = make_library(oriented=False).transfer_map(make_strip_scene(np.pi / 2))
    assert abs(measure_flow(transferred, np.pi / 2, -1)[1].real) < 0.1


def test_incompatible_scenes_are_rejected():
    scene = make_strip_scene(0)
    with pytest.raises(InputError, match="labels that no known scene has"):
        make_library().transfer_map(Grid(scene.values + 10, scene.cell))
    with pytest.raises(InputError, match="check its scale"):
        make_library().transfer_map(Grid(scene.values, 0.001))
    with pytest.raises(InputError, match="origins and scales"):
        PatchLibrary([(make_strip_map(), Grid(scene.values, 0.25, Pose(500)))], TransferSettings())


def test_parser_separates_classes_by_colour_and_texture(tmp_path):
    pytest.importorskip("skimage")
    from traj_predictor.site.transfer.parser import SceneParser

    SceneParser.fit([make_photograph(0.3, 0), make_photograph(1.0, 1)]).write(tmp_path / "parser")
    image, truth = make_photograph(0.6, 2)
    parsed = SceneParser.read(tmp_path / "parser").parse(image)
    assert (parsed == truth).mean() > 0.95
    for label in (PAVING, ROOF):
        assert (parsed[truth == label] == label).mean() > 0.85
