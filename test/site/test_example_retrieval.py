import numpy as np

from traj_predictor.site.examples import FORWARD_COUNT, ExampleMemory

STEP, HORIZON, HISTORY_STEPS = 0.4, 12, 15
# At 1 m/s east to the origin, then north.
CORNER = np.concatenate([np.arange(-30, 0), 1j * np.arange(30)]) * STEP


def add_walk(memory, path, track=1, stride=1):
    for end in range(HISTORY_STEPS, len(path), stride):
        history = path[None, end - HISTORY_STEPS : end]
        memory.add(history, np.array([HISTORY_STEPS]), np.array([track]), end * STEP)


def retrieve_at(memory, position, velocity, track=2):
    history = position + velocity * STEP * np.arange(-7, 1)[None]
    vectors, flags = memory.retrieve(history.astype(complex), np.array([track]))
    return vectors[0], flags[0]


def test_an_example_shows_where_an_earlier_walker_went():
    for stride in (1, 2, 3):
        memory = ExampleMemory(STEP, HORIZON)
        add_walk(memory, CORNER, stride=stride)
        vectors, flags = retrieve_at(memory, -2, 1)
        offset, velocity, *displacements = vectors[0]
        distance_to_corner = 2 - offset.real
        np.testing.assert_allclose(velocity, 1, atol=1e-6)
        np.testing.assert_allclose(
            displacements[-1], distance_to_corner + 1j * (4.8 - distance_to_corner), atol=1e-5
        )
        assert flags[0].tolist() == [4, 0]


def test_a_walk_is_also_an_example_of_the_way_back():
    memory = ExampleMemory(STEP, HORIZON)
    add_walk(memory, CORNER)
    vectors, flags = retrieve_at(memory, 2j, -1j)
    offset, velocity, *displacements = vectors[FORWARD_COUNT]
    distance_to_corner = 2 + offset.imag
    np.testing.assert_allclose(velocity, -1j, atol=1e-6)
    np.testing.assert_allclose(
        displacements[-1], distance_to_corner - 4.8 - 1j * distance_to_corner, atol=1e-5
    )
    assert flags[FORWARD_COUNT, 0] == 4


def test_an_example_holds_only_the_future_that_has_happened():
    memory = ExampleMemory(STEP, HORIZON)
    path = np.arange(24) * STEP + 0j
    add_walk(memory, path)
    vectors, flags = retrieve_at(memory, path[16], 1)
    forward = vectors[:FORWARD_COUNT][flags[:FORWARD_COUNT, 0] > 0]
    assert len(forward)
    assert (path[16] + forward[:, :1] + forward[:, 2:]).real.max() <= path[-2].real + 1e-5
    assert not retrieve_at(memory, path[16], 1, track=1)[1].any()


def test_a_busy_place_keeps_a_bounded_number_of_examples():
    memory, sizes = ExampleMemory(STEP, HORIZON), []
    for track in range(20):
        add_walk(memory, CORNER, track)
        sizes.append(len(memory))
    assert 0 < sizes[0] < sizes[10] == sizes[-1]
