"""The settings reference. `python -m traj_predictor.cli.reference` prints docs/settings.md."""

import json
import math
from collections.abc import Iterator

import click

from traj_predictor.cli.output import format_markdown
from traj_predictor.core.parallel import ParallelSettings
from traj_predictor.core.settings import Settings, SettingSpec
from traj_predictor.core.table import Table
from traj_predictor.core.windows import WindowSettings
from traj_predictor.io.settings import InputSettings, MessageSettings
from traj_predictor.models.registry import list_kinds, resolve_predictor_class
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.ros.bringup import LaunchSettings
from traj_predictor.ros.settings import NODE_SETTINGS
from traj_predictor.runtime.backend import ComputeSettings
from traj_predictor.simulation.workshop import WorkshopSettings
from traj_predictor.tracks.profiles import Profile
from traj_predictor.training.job import TrainingSettings

_INTRODUCTION = """\
# Settings

A setting has the same name everywhere: the ROS parameter or Python keyword `learn_site` is
`--learn-site` or `--no-learn-site` on the command line. To pass a list, repeat the option.
Pass a predictor kind's settings to `train` as `--set NAME=VALUE`. Options specific to one command
or study are in its `--help`. Each table below is complete, so shared settings appear in several.
`magni.launch.py` accepts the launch arguments and every node parameter.

This page is generated from the declarations in the code:

    python -m traj_predictor.cli.reference > docs/settings.md

## The parameter file

Commands read the nodes' parameter file through `--config`, so a replay uses the robot's settings:

```yaml
/**/predictor_node:
  ros__parameters:
    modes: 3
    fixed_frame: odom
```

    traj-predictor evaluate my_bag --config params.yaml --modes 20

They use the sections for `predictor_node`, in any namespace, and for wildcards such as `/**`.
Later sections override earlier ones, and the command line overrides the file. In those sections,
a name that is neither a node parameter nor an option of the command is an error.

## Reference
"""


def render_reference() -> str:
    return "\n".join([_INTRODUCTION, *map(format_markdown, _iter_tables())])


def _list_sections() -> dict[str, type[Settings]]:
    return {
        "Computing": ComputeSettings,
        "Pipeline": PipelineSettings,
        "Label profiles": Profile,
        "Messages": MessageSettings,
        "Recordings": InputSettings,
        "Parallel execution": ParallelSettings,
        "Simulated workshop": WorkshopSettings,
        "Launch arguments": LaunchSettings,
        **NODE_SETTINGS,
        "Training": TrainingSettings,
        "Model window": WindowSettings,
        **{f"Kind {kind}": resolve_predictor_class(kind).settings_type for kind in list_kinds()},
    }


def _iter_tables() -> Iterator[Table]:
    """Yield one complete table per section, so shared settings are repeated."""
    for title, settings in _list_sections().items():
        if rows := list(map(_format_row, settings.get_specs())):
            yield Table(title, ["setting", "default", "allowed", "description"], rows)


def _format_row(spec: SettingSpec) -> list[str]:
    return [spec.name, json.dumps(spec.default), _format_range(spec), spec.description]


def _format_range(spec: SettingSpec) -> str:
    if spec.choices:
        return ", ".join(spec.choices)
    low, high = (f"{bound:,.12g}" for bound in (spec.minimum, spec.maximum))
    if math.isfinite(spec.minimum):
        return f"{low} to {high}" if math.isfinite(spec.maximum) else f"{low} or more"
    return f"up to {high}" if math.isfinite(spec.maximum) else ""


if __name__ == "__main__":
    click.echo(render_reference(), nl=False)
