"""Runs the CLI in the test process."""

from click.testing import CliRunner

from traj_predictor.cli.main import main


def run_command(*arguments):
    """Run a command, assert that it succeeds, and return its stdout."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_expecting_error(*arguments):
    """Run a command, assert that it fails with one line of output, and return that line."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code != 0, result.output
    (line,) = result.output.splitlines()
    return line
