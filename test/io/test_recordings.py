import pytest

from traj_predictor.core.errors import InputError
from traj_predictor.io.recordings import find_recordings


def test_find_recordings_recurses_but_not_into_bag_directories(tmp_path):
    expected = ["day/lost", "day/renamed", "day/run_0.mcap", "day/run_1.mcap", "walks.CSV.gz"]
    files = ["day/lost/lost_0.db3", "day/lost/lost_1.db3", "day/renamed/metadata.yaml"]
    for name in [*files, *expected[2:], "day/renamed/x_0.mcap", "map.yaml", ".trash/old.mcap"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day/loop").symlink_to(tmp_path)
    actual = find_recordings([tmp_path, tmp_path / "day/run_1.mcap"])
    assert actual == [tmp_path / name for name in expected]


def test_empty_directory_and_missing_file_are_rejected(tmp_path):
    with pytest.raises(InputError, match="no bag or table"):
        find_recordings([tmp_path])
    with pytest.raises(InputError, match="there is no file"):
        find_recordings([tmp_path / "typo.mcap"])
