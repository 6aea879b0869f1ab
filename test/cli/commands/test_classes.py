import pytest
from support.commands import run_command, run_expecting_error
from support.forks import make_fork_windows, make_recording
from support.recordings import make_two_person_recording

from traj_predictor.io.recordings import write_recording

pytest.importorskip("torch")


@pytest.fixture
def table(tmp_path):
    write_recording(make_recording(make_fork_windows(60)), tmp_path / "forks.csv")
    return tmp_path / "forks.csv"


def parse_rows(output):
    lines = [line.split() for line in output.splitlines()]
    return [list(map(int, cells[1:5])) for cells in lines if cells and cells[0].isdigit()]


def test_clusters_are_cross_tabulated_and_plotted(table, tmp_path):
    output = run_command("classes", table, "--clusters", 3, "--out", tmp_path / "classes.svg")
    rows = parse_rows(output)
    assert sorted(row.index(row[-1]) for row in rows) == [0, 1, 2]
    assert sum(row[-1] for row in rows) == 60
    assert "courier" in output
    assert (tmp_path / "classes.svg").read_text().count('id="axes_') == 3


def test_of_option_uses_classes_of_model(table):
    rows = parse_rows(run_command("classes", table, "--of", "general-cluster-conditioned"))
    assert (len(rows), sum(row[-1] for row in rows)) == (8, 60)


def test_invalid_arguments_are_rejected(table, tmp_path):
    assert ".png" in run_expecting_error("classes", table, "--out", tmp_path / "classes.txt")
    assert "has no data-driven classes" in run_expecting_error("classes", table, "--of", "kalman")
    assert "conflicts with" in run_expecting_error(
        "classes", table, "--of", "kalman", "--clusters", 3
    )
    assert "distinct paths" in run_expecting_error("classes", table, "--clusters", 100)
    write_recording(make_two_person_recording(), table)
    assert "no track lasts" in run_expecting_error("classes", table)
