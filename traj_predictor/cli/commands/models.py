"""`traj-predictor models`."""

import click

from traj_predictor.cli.options import add_settings_options
from traj_predictor.cli.output import print_table
from traj_predictor.core.table import Table
from traj_predictor.models.registry import (
    find_model,
    list_kinds,
    list_model_names,
    list_shipped_models,
)


@click.command()
@add_settings_options()
def command() -> None:
    """List the available models."""
    columns = ["name", "kind", "valid at", "horizon", "labels", "actions", "size"]
    note = f"`traj-predictor inspect NAME` shows details. Kinds: {', '.join(list_kinds())}."
    print_table(Table("Models", columns, list(map(_make_row, list_model_names())), note))


def _make_row(name: str) -> list[str]:
    card, path = find_model(name).card, list_shipped_models().get(name)
    return [
        name,
        card.kind,
        card.site or "any site",
        f"{card.window.times[-1]:g} s",
        str(len(card.labels)),
        str(len(card.actions)),
        f"{path.stat().st_size / 1e6:.2f} MB" if path else "-",
    ]
