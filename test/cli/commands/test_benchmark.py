import re
import sys

from support.commands import run_command, run_expecting_error


def test_study_list_shows_summaries():
    assert re.search(r"eth-ucy +The hybrid model on ETH/UCY", run_command("benchmark", "--help"))


def test_study_reports_missing_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "traj_predictor.benchmarks.studies.soak", raising=False)
    monkeypatch.setitem(sys.modules, "numpy", None)
    assert 'pip install ".[train]"' in run_expecting_error("benchmark", "soak")
