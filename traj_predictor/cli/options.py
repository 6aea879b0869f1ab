"""Options and argument handling shared by the commands."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from traj_predictor.cli.parameter_file import read_parameters
from traj_predictor.core.errors import InputError
from traj_predictor.core.files import check_writable
from traj_predictor.core.observation import Recording
from traj_predictor.core.settings import Settings, SettingSpec
from traj_predictor.io.recordings import find_recordings, open_recording
from traj_predictor.io.settings import InputSettings
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.runtime.model_file import Model

Function = TypeVar("Function", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)
"""A file or directory argument. Click does not validate it; the code that opens it does."""

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
_METAVARS = {int: "INTEGER", float: "NUMBER"}
_CONFIG_OPTIONS = (
    ("--config", PATH, "ROS 2 parameter file. Command-line options override its values."),
    ("--config-namespace", click.STRING, "The robot to select from a file that has several."),
)


def list_settings_except(settings: type[Settings], *included_names: str) -> list[str]:
    """Return the names in `settings` other than `included_names`, for use as `exclude=`."""
    return [name for name in settings.get_names() if name not in included_names]


def add_settings_options(
    *classes: type[Settings], exclude: Collection[str] = ()
) -> Callable[[Function], Function]:
    """Return a decorator that adds `--config` and one option per setting not in `exclude`.

    The command receives the values as keyword arguments.
    """
    specs = {
        spec.name: spec
        for settings in classes
        for spec in settings.get_specs()
        if spec.name not in exclude
    }

    def decorate(function: Function) -> Function:
        for flag, value_type, description in reversed(_CONFIG_OPTIONS):
            function = click.option(
                flag,
                type=value_type,
                is_eager=True,
                expose_value=False,
                callback=functools.partial(_load_defaults, specs),
                help=description,
            )(function)
        for spec in reversed(specs.values()):
            function = _make_option(spec)(function)
        return function

    return decorate


def get_explicit_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that were set on the command line or in the parameter file."""
    get_source = click.get_current_context().get_parameter_source
    return {
        name: value for name, value in values.items() if get_source(name) != ParameterSource.DEFAULT
    }


def _make_option(spec: SettingSpec) -> Callable[[Function], Function]:
    value_type, flag = type(spec.default), spec.name.replace("_", "-")
    attributes = {
        "default": spec.default,
        "help": spec.description,
        "show_default": spec.default not in ("", ()),
        "callback": lambda _context, _option, value: spec.validate_value(value),
    }
    if value_type is bool:
        return click.option(f"--{flag}/--no-{flag}", spec.name, **attributes)
    if spec.name == "topic":  # A repeated --topic must not replace the earlier ones.
        attributes["default"], value_type = (), tuple
        attributes["callback"] = lambda _context, _option, names: ",".join(names)
    metavar = "|".join(filter(None, spec.choices)) or _METAVARS.get(value_type, "TEXT")
    return click.option(
        f"--{flag}",
        spec.name,
        type=str,
        metavar=metavar,
        multiple=value_type is tuple,
        **attributes,
    )


def _load_defaults(
    specs: Mapping[str, SettingSpec],
    context: click.Context,
    option: click.Parameter,
    option_value: object,
) -> None:
    """Callback of both config options. Click calls them in command-line order."""
    config = context.meta.setdefault(__name__, {})
    config[option.name] = option_value
    if len(config) < len(_CONFIG_OPTIONS) or config["config"] is None:
        return
    options = {o.name: o for o in context.command.params if isinstance(o, click.Option) and o.name}
    parameters = read_parameters(
        config["config"].expanduser(), list(options), config["config_namespace"]
    )
    context.default_map = {}
    for name, value in parameters.items():
        if name in specs:
            validated = specs[name].validate_value(value)
            context.default_map[name] = [validated] if name == "topic" else validated
        else:
            needs_list = options[name].multiple and not isinstance(value, list)
            context.default_map[name] = [value] if needs_list else value


def add_output_option(
    description: str, *suffixes: str, flag: str = "--out", **options: Any
) -> Callable[[Function], Function]:
    """Return a decorator that adds an output file option, validated before the command runs.

    The suffix check also prevents `--out *.mcap` from overwriting the first recording.
    """
    suffix_list = " or ".join(filter(None, [", ".join(suffixes[:-1]), suffixes[-1]]))

    def validate_path(_context: click.Context, _option: click.Parameter, path: Path | None) -> Any:
        if path is None:
            return None
        if not path.name.endswith(suffixes):
            raise InputError(f"cannot write {path}: expected the suffix {suffix_list}")
        check_writable(path.expanduser())
        return path.expanduser()

    options = {"required": True, "show_default": True} | options
    return click.option(
        flag, type=PATH, callback=validate_path, help=f"{description}: {suffix_list}.", **options
    )


add_overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace the output file if it is an existing table or bag."
)


def check_output_is_new(path: Path) -> None:
    """Raise `InputError` if `path` has content: a shell glob can put a recording there."""
    if path.is_file() and path.stat().st_size:
        raise InputError(f"{path} already exists; pass --overwrite to replace it")


def open_recordings(paths: Iterable[Path], settings: InputSettings) -> list[Recording]:
    """Open the given files and all recordings in the given directories."""
    return [open_recording(path, settings) for path in find_recordings(paths)]


def find_single_recording(path: Path, settings: InputSettings) -> Path:
    """Resolve `path` to one recording.

    A directory with several recordings raises `InputError`, because they would otherwise be read as
    the parts of one split bag.
    """
    if settings.format == "bag":
        return path.expanduser()
    first, *others = find_recordings([path])
    if others:
        raise InputError(
            f"{path} contains {len(others) + 1:,} recordings; specify one, such as {first}, "
            "or pass --format bag if its files are the parts of one bag"
        )
    return first


add_map_option = click.option(
    "--map",
    "map_file",
    type=PATH,
    help="ROS map YAML file. Defaults to the map in the bag, if any.",
)


def warn_on_site_mismatch(settings: PipelineSettings, models: Mapping[str, Model]) -> None:
    """Warn about a missing site file, or a model tied to a site when no site is named."""
    if settings.site_file and not Path(settings.site_file).expanduser().exists():
        click.echo(
            f"site_file {settings.site_file} does not exist; site memory starts empty.", err=True
        )
    for name, model in models.items():
        if model.card.site and not settings.site:
            click.echo(
                f"{name} is valid only for site {model.card.site!r}. If the recording is from "
                "that site, pass --site.",
                err=True,
            )
