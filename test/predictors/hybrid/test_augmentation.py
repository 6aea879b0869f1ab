import numpy as np
import pytest

from traj_predictor.core.grid import Grid
from traj_predictor.core.pose import Pose
from traj_predictor.core.windows import Windows
from traj_predictor.predictors.hybrid.augmentation import Augmenter
from traj_predictor.predictors.hybrid.inputs import AgentInputs
from traj_predictor.predictors.hybrid.predictor import HybridSettings
from traj_predictor.runtime.model_file import ModelCard
from traj_predictor.site.rays import RAY_COUNT
from traj_predictor.training.resampling import extend_futures


@pytest.mark.parametrize("method", ["mirror", "rotate", "scale"])
def test_walls_and_examples_are_transformed_with_the_walk(method):
    """A wall and an example both lie where the walk ends."""
    card = ModelCard("hybrid", settings=HybridSettings().as_dict())
    inputs = AgentInputs.from_windows(card, Windows.from_paths(np.zeros((4, 8, 2)), 8, 0.4))
    future = np.full((4, 1), 3 * np.exp(2j * np.pi * 5 / RAY_COUNT), np.complex64)
    inputs.rays[:, 5], inputs.example_vectors[:, 0, -1] = 3, future[:, 0]
    before = future.copy()
    argument = np.full(4, 1.5) if method == "scale" else np.ones(4, bool)
    getattr(Augmenter(inputs, future, np.random.default_rng(0)), method)(argument)

    walls = inputs.rays.min(axis=1) * np.exp(2j * np.pi * inputs.rays.argmin(axis=1) / RAY_COUNT)
    assert not np.allclose(future, before)
    np.testing.assert_allclose(walls, future[:, 0], atol=1e-5)
    np.testing.assert_allclose(inputs.example_vectors[:, 0, -1], future[:, 0], atol=1e-5)


def test_futures_are_extended_from_later_rows_of_the_same_track():
    x = np.arange(20)[:, None] + np.arange(-7, 13)
    windows = Windows.from_paths(np.stack([x, 0 * x], axis=2).astype(float), 8, 0.4)
    windows.stamps, windows.tracks = np.arange(20) * 0.4, np.repeat([0, 1], [16, 4])
    extension = extend_futures(windows, 4).real
    np.testing.assert_allclose(extension[0], [13, 14, 15, np.nan], atol=1e-4)
    assert np.isnan(extension[3:]).all()


def test_wall_crossings_are_found_in_the_frame_of_an_augmented_row():
    torch = pytest.importorskip("torch")
    from traj_predictor.predictors.hybrid.wall_loss import MapAtlas, find_crossings

    values = np.zeros((100, 100), np.int8)
    values[:, 70:73] = 100
    # The wall runs along y = 7, so only the first of the two paths from (-5, 5) meets it.
    atlas = MapAtlas({3: Grid(values, 0.1, Pose(0, 0, np.pi / 2))})
    card = ModelCard("hybrid", settings=HybridSettings().as_dict())
    inputs = AgentInputs.from_windows(card, Windows.from_paths(np.zeros((4, 8, 2)), 8, 0.4))
    steps = np.arange(1, 13) * 0.3
    paths = np.tile(np.append(1j * steps, -1j * steps), (4, 1)).astype(np.complex64)
    augmenter = Augmenter(inputs, paths, np.random.default_rng(0))
    augmenter.mirror(np.array([True, False, True, False]))
    augmenter.scale(np.full(4, 0.5))
    augmenter.rotate(np.ones(4, bool))
    locations = atlas.locate_rows(
        np.array([3, 3, 3, 9]), np.full(4, -5 + 5j), augmenter.axes, augmenter.is_mirrored
    )
    batch = {
        name: torch.tensor(array)
        for name, array in (locations | {"map_walls": atlas.walls}).items()
    }
    rotation = torch.tensor([[0.6, -0.8], [0.8, 0.6]]).expand(4, 2, 2)
    local = torch.tensor(paths.view(np.float32)).view(4, -1, 2) @ rotation
    crossings = find_crossings(local.view(4, 2, -1), rotation, batch)
    assert crossings.tolist() == [[True, False]] * 3 + [[False, False]]
