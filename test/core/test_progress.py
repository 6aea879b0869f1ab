import pytest
from support.recordings import make_two_person_recording

from traj_predictor.core.observation import Recording
from traj_predictor.core.progress import iter_with_progress, make_subtask_callback


def collect_fractions(recording, index, subtask_count):
    fractions = []
    list(
        iter_with_progress(
            recording,
            make_subtask_callback(
                lambda fraction, _: fractions.append(fraction), index, subtask_count
            ),
        )
    )
    return fractions


def test_progress_advances_within_a_recording():
    recording = Recording.from_observations("walk", make_two_person_recording(400))
    assert collect_fractions(recording, 1, 2) == pytest.approx([0.5, 0.625, 0.75, 0.875], abs=0.01)


def test_single_recording_of_unknown_length_is_indeterminate():
    recording = Recording("walk", make_two_person_recording(1).read)
    assert (collect_fractions(recording, 0, 1), collect_fractions(recording, 1, 2)) == (
        [None],
        [0.5],
    )
