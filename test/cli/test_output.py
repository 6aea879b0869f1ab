import click
from click.testing import CliRunner

from traj_predictor.cli.output import format_markdown, print_table
from traj_predictor.core.table import Table


def test_tables_escape_markup_and_control_characters():
    table = Table("[/b]", ["[red]"], [["a|b :smile: <i>\x1b[2J"]], "[link]")
    output = CliRunner().invoke(click.command("show")(lambda: print_table(table))).output
    assert all(text in output for text in ("[/b]", "[red]", r":smile: <i>\x1b[2J", "[link]"))
    assert r"| a\|b :smile: \<i>" in format_markdown(table)
