"""`traj-predictor benchmark`: one subcommand per study."""

import ast
import inspect
from pathlib import Path
from typing import Any

import click

from traj_predictor.benchmarks import studies
from traj_predictor.benchmarks.study import find_study, list_study_names
from traj_predictor.cli.options import add_settings_options
from traj_predictor.cli.output import print_table
from traj_predictor.core.imports import import_optional


class _LazyStudyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:  # noqa: ARG002
        return list_study_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:  # noqa: ARG002
        if cmd_name in list_study_names():
            reference = f"{studies.__name__}.{cmd_name.replace('-', '_')}:STUDY"
            import_optional(f"the study {cmd_name}", reference, extra="train")
        study = find_study(cmd_name)

        @click.command(cmd_name, help=inspect.getdoc(inspect.getmodule(study.run)))
        @add_settings_options(study.settings_type)
        @click.option("--markdown", is_flag=True, help="Print the tables as Markdown.")
        def run(markdown: bool, **values: Any) -> None:
            for table in study.run(study.settings_type(**values)):
                print_table(table, markdown=markdown)

        return run

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:  # noqa: ARG002
        with formatter.section("Studies"):
            formatter.write_dl([(name, _read_summary(name)) for name in list_study_names()])


def _read_summary(name: str) -> str:
    """Read the first docstring line without importing the study, which may require torch."""
    source = Path(studies.__file__).with_name(f"{name.replace('-', '_')}.py").read_bytes()
    return (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]


@click.group(cls=_LazyStudyGroup, subcommand_metavar="STUDY [OPTIONS]")
def command() -> None:
    """Run one of the studies. `benchmark STUDY --help` describes it."""
