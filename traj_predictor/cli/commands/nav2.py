"""`traj-predictor nav2`."""

from pathlib import Path

import click
import yaml

from traj_predictor.core.errors import InputError
from traj_predictor.core.files import atomic_write
from traj_predictor.ros.nav2_parameters import (
    connect_mask,
    connect_velocity_filter,
    read_parameters,
)


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--velocity-filter", is_flag=True, help="Connect velocity_filter_node.")
@click.option("--costmap", is_flag=True, help="Connect costmap_node, beside existing filters.")
@click.option("--namespace", default="", help="The robot's namespace, for --costmap.")
def command(
    source: Path, output: Path, velocity_filter: bool, costmap: bool, namespace: str
) -> None:
    """Copy the Nav2 parameter file SOURCE to OUTPUT, with this package's nodes connected."""
    if not (velocity_filter or costmap):
        raise InputError("pass --velocity-filter, --costmap or both")
    if output.exists() and output.samefile(source):
        raise InputError("OUTPUT must differ from SOURCE, because the copy has no comments")
    parameters = read_parameters(source)
    if velocity_filter:
        connect_velocity_filter(parameters)
    if costmap:
        connect_mask(parameters, namespace.strip("/"))
    with atomic_write(output) as temporary:
        temporary.write_text(yaml.safe_dump(parameters, sort_keys=False))
    click.echo(f"Wrote {output}")
