"""`traj-predictor data`."""

from pathlib import Path

import click

from traj_predictor.benchmarks.study import DATA_VARIABLE
from traj_predictor.cli.options import PATH
from traj_predictor.cli.output import print_table
from traj_predictor.core.progress import show_progress_bar
from traj_predictor.core.table import Table
from traj_predictor.io.datasets.catalogue import DATA_SETS, PinnedFile, list_pinned_files
from traj_predictor.io.datasets.fetching import fetch_file
from traj_predictor.io.datasets.thor_magni_builder import build_dataset

_add_data_option = click.option(
    "--data",
    "directory",
    type=PATH,
    envvar=DATA_VARIABLE,
    default="data",
    show_default=True,
    show_envvar=True,
    callback=lambda _context, _option, path: path.expanduser(),
    help="The directory of public recordings.",
)


@click.group()
def command() -> None:
    """Fetch the public data sets that the studies use."""


@command.command("list")
@_add_data_option
def list_datasets(directory: Path) -> None:
    """Show each data set's size, terms and number of local files. Works offline."""
    rows = []
    for name, data_set in DATA_SETS.items():
        files = list_pinned_files(name)
        present_count = sum((directory / file.path).exists() for file in files)
        manual = "" if not data_set.manual_steps else "part" if files else "all"
        rows.append(
            [
                name,
                f"{present_count} of {len(files)}",
                _format_megabytes(files),
                manual,
                data_set.terms,
            ]
        )
    print_table(
        Table(f"Data sets in {directory}", ["name", "files", "MB", "manual", "terms"], rows)
    )


@command.command("fetch")
@click.argument(
    "names", nargs=-1, required=True, type=click.Choice([*DATA_SETS, "all"]), metavar="NAME..."
)
@_add_data_option
@click.option(
    "--host",
    default="https://raw.githubusercontent.com",
    show_default=True,
    help="Base URL of the files. A mirror serves OWNER/REPOSITORY/COMMIT/PATH.",
)
def fetch_datasets(names: tuple[str, ...], directory: Path, host: str) -> None:
    """Download data sets by name, or all. Existing files are only verified."""
    if not host.startswith(("https://", "http://")):
        raise click.BadParameter(f"expected an http(s):// URL, got {host!r}.", param_hint="--host")
    for name in DATA_SETS if "all" in names else names:
        data_set, files = DATA_SETS[name], list_pinned_files(name)
        click.echo(f"{name}\n  {data_set.credit}.\n  Terms: {data_set.terms}")
        if files:
            fetched_count = _fetch_files(name, files, directory, host)
            counts = f"{fetched_count} fetched and {len(files) - fetched_count} checked"
            click.echo(f"  {counts}, in {directory / name}.")
        if name == "thor_magni":
            click.echo(f"  The runs and their maps are in {build_dataset(directory)}.")
        if data_set.manual_steps:
            click.echo(f"  Manual steps for {directory / name}: {data_set.manual_steps}")
    click.echo(f"Studies find them through --data or {DATA_VARIABLE}.")


def _fetch_files(name: str, files: list[PinnedFile], directory: Path, host: str) -> int:
    total, completed_bytes, fetched_count = sum(file.size for file in files), 0, 0
    with show_progress_bar(name) as on_progress:
        for file in files:
            on_progress(completed_bytes / total, file.path)
            fetched_count += fetch_file(file, directory, host)
            completed_bytes += file.size
    return fetched_count


def _format_megabytes(files: list[PinnedFile]) -> str:
    return f"{sum(file.size for file in files) / 1e6:.1f}"
