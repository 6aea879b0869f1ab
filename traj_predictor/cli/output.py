"""Table output that escapes markup and control characters in user-supplied text."""

import re
import textwrap
from itertools import zip_longest

import click
import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from traj_predictor.core.table import Table

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKDOWN_SYNTAX = re.compile(r"([\\|*<]|](?=\())")
_UNBOUNDED_WIDTH = 1000
_COLUMN_GAP = 2


def print_table(table: Table, *, markdown: bool = False) -> None:
    if markdown:
        click.echo(format_markdown(table))
        return
    console = Console()
    if not console.is_terminal:
        console.width = _UNBOUNDED_WIDTH
    rich_table = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for heading in _wrap_headings(table, console.width):
        rich_table.add_column(Text(heading), overflow="fold")
    for row in table.rows:
        rich_table.add_row(*map(_make_plain_text, row))
    console.print(_make_plain_text(table.title), style="bold")
    console.print(rich_table)
    if table.note:
        console.print(_make_plain_text(table.note))
    console.print()


def format_markdown(table: Table) -> str:
    rows = [table.columns, ["---"] * len(table.columns), *table.rows]
    grid = "\n".join(f"| {' | '.join(map(_escape_markdown, row))} |" for row in rows)
    return "\n\n".join(filter(None, [f"### {table.title}", grid, table.note])) + "\n"


def escape_controls(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def _wrap_headings(table: Table, width: int) -> list[str]:
    """Wrap the headings if the table is wider than `width`, so that values stay on one line."""
    headings = list(map(escape_controls, table.columns))
    cell_widths = [max(map(len, column)) for column in zip_longest(*table.rows, fillvalue="")]
    if (
        not cell_widths
        or sum(map(max, cell_widths, map(len, headings))) + _COLUMN_GAP * len(cell_widths) <= width
    ):
        return headings
    return [
        textwrap.fill(heading, max(cell_width, 1), break_long_words=False)
        for heading, cell_width in zip(headings, cell_widths, strict=False)
    ]


def _make_plain_text(text: str) -> Text:
    return Text(escape_controls(text))


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", escape_controls(text))
