"""`traj-predictor map`: fit, merge, plot, sample and transfer navigation maps."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from traj_predictor.cli.options import (
    IMAGE_SUFFIXES,
    PATH,
    add_output_option,
    add_settings_options,
    get_explicit_options,
    list_settings_except,
    open_recordings,
)
from traj_predictor.core.errors import InputError
from traj_predictor.core.grid import Grid
from traj_predictor.core.imports import import_optional
from traj_predictor.core.limits import MAX_COORDINATE
from traj_predictor.core.progress import track_progress
from traj_predictor.core.settings import Settings, SettingSpec, setting
from traj_predictor.core.windows import WindowSettings
from traj_predictor.io.images import read_labels, read_rgba, write_labels
from traj_predictor.io.ros_map import parse_origin, read_ros_map
from traj_predictor.io.settings import InputSettings
from traj_predictor.models.encoding import encode_labels, normalize_label
from traj_predictor.models.registry import find_model, load_predictor
from traj_predictor.pipeline import PipelineSettings
from traj_predictor.predictors.navmap.predictor import NavMap, NavMapSettings, load_navigation_map
from traj_predictor.predictors.navmap.training import (
    build_simulated_halls,
    count_recordings,
    merge_models,
    transfer_models,
)
from traj_predictor.runtime.model_file import Model, ModelCard, write_model
from traj_predictor.site.counts import MAX_LAYERS
from traj_predictor.site.maps.dbn import DbnSettings
from traj_predictor.site.maps.routes import SELECTIONS, RouteSettings, simulate_routes
from traj_predictor.site.transfer.patches import TransferSettings, classify_occupancy
from traj_predictor.site.walls import Walls
from traj_predictor.tracks.profiles import Profiles

if TYPE_CHECKING:
    from traj_predictor.site.transfer.parser import SceneParser

_RESOLUTION_SPEC = SettingSpec("resolution", 1.0, "", 1e-4, 1e3)

_MAX_PLOTTED_CLASSES = 12
# Without a margin, a route that exits the map directly after a high-traffic region would have the
# highest popularity score.
_MARGIN_PATCHES = 4


def _load_map_model(name: str) -> Model:
    model = find_model(name)
    if not isinstance(load_predictor(model), NavMap):
        raise InputError(f"{name} is a {model.card.kind} model; expected a navmap")
    if not len(load_navigation_map(model).counts):
        raise InputError(f"{name} is an empty map; create one with `traj-predictor map fit`")
    return model


def _save_map_model(model: Model, out: Path, provenance: dict[str, Any]) -> None:
    card = dataclasses.replace(model.card, site=model.card.site or "unnamed", training=provenance)
    write_model(dataclasses.replace(model, card=card), out)
    patch_count = len(load_navigation_map(model).get_patches(0)[0])
    click.echo(f"Wrote {out}, with {patch_count:,} patches. Run it with site set to {card.site}.")


@dataclass(frozen=True)
class SceneSettings(Settings):
    """Scale and origin of scene images. ROS maps define their own."""

    resolution: tuple[str, ...] = setting(
        (), "Metres per pixel. One value for all images, or one per image, target scene first."
    )
    origin: tuple[str, ...] = setting(
        (), 'Pose "x,y,yaw" of the corner with minimum y. One for all images, or one per image.'
    )
    y_axis: str = setting(
        "down",
        "Direction of the tracks' y axis in the images: down as in video, up as in a ROS map.",
        choices=("down", "up"),
    )

    @staticmethod
    def is_ros_map(path: Path) -> bool:
        return path.suffix.lower() in (".yaml", ".yml")

    def is_y_down(self, path: Path) -> bool:
        return self.y_axis == "down" and not self.is_ros_map(path)


def _read_scenes(
    paths: Sequence[Path], settings: SceneSettings, parser: Path | None = None
) -> list[Grid]:
    """Read each path as a grid of semantic labels. With `parser`, the first is a photograph."""
    is_ros_map = [settings.is_ros_map(path) for path in paths]
    if all(is_ros_map) and not parser:
        return [classify_occupancy(read_ros_map(path)) for path in paths]
    if any(is_ros_map):
        raise InputError("ROS maps and images have different classes and cannot be mixed")
    resolutions = _expand_per_image("resolution", settings.resolution, len(paths))
    origins = _expand_per_image("origin", settings.origin or ["0,0,0"], len(paths))
    images = [read_labels(path) for path in paths[bool(parser) :]]
    if parser:
        images.insert(0, _import_parser_type().read(parser).parse(read_rgba(paths[0])[..., :3]))
    row_step = 1 if settings.y_axis == "down" else -1
    return [
        Grid(
            image[::row_step],
            _RESOLUTION_SPEC.validate_value(resolution),
            parse_origin(origin.split(",")),
        )
        for image, resolution, origin in zip(images, resolutions, origins, strict=True)
    ]


def _import_parser_type() -> "type[SceneParser]":
    parser_class: type[SceneParser] = import_optional(
        "parsing a photograph", "traj_predictor.site.transfer.parser:SceneParser", extra="train"
    )
    return parser_class


def _expand_per_image(name: str, values: Sequence[str], count: int) -> list[str]:
    if len(values) not in (1, count):
        raise InputError(
            f"expected --{name} once or once per image ({count}), got {len(values)} values"
        )
    return list(values) * (count // len(values))


@click.command()
@click.argument("recordings", type=PATH, nargs=-1, required=True)
@add_output_option("The model file", ".model")
@add_settings_options(
    PipelineSettings,
    NavMapSettings,
    WindowSettings,
    InputSettings,
    exclude=[*list_settings_except(PipelineSettings, "site", "label_profiles"), "tuning_rounds"],
)
def fit(recordings: tuple[Path, ...], out: Path, **values: Any) -> None:
    """Fit a map to recordings of one site. Unlike `train navmap`, this does not validate."""
    settings = NavMapSettings.from_known_keys(values).as_dict()
    window = WindowSettings.from_known_keys(values)
    card = ModelCard("navmap", NavMap.features, window, settings, site=values["site"])
    opened_recordings = open_recordings(recordings, InputSettings.from_known_keys(values))
    with track_progress("Counting", opened_recordings) as streams:
        model = count_recordings(card, streams, Profiles(values["label_profiles"]))
    _save_map_model(model, out, {"data": [path.name for path in recordings]})


@click.command()
@click.argument("models", nargs=-1, required=True)
@add_output_option("The model file", ".model")
def merge(models: tuple[str, ...], out: Path) -> None:
    """Sum the counts of maps of one site."""
    _save_map_model(
        merge_models([_load_map_model(name) for name in models]),
        out,
        {"merged": [Path(n).name for n in models]},
    )


@click.command()
@click.argument("model")
@add_output_option("The output image", *IMAGE_SUFFIXES)
@click.option("--label", "labels", multiple=True, help="A class to plot. Defaults to all classes.")
@click.option("--scene", type=PATH, help="Background: a ROS map YAML file or a label image.")
@add_settings_options(SceneSettings)
def draw(model: str, out: Path, labels: tuple[str, ...], scene: Path | None, **values: Any) -> None:
    """Plot each class's popularity, routing score, directions and speeds."""
    # Deferred because Matplotlib is slow to import.
    from traj_predictor.evaluation.plots import save_figure
    from traj_predictor.site.maps.drawing import draw_navigation_map

    map_model, scene_settings = _load_map_model(model), SceneSettings.from_known_keys(values)
    navigation = load_navigation_map(map_model)
    populated_layers = set((navigation.counts.keys % MAX_LAYERS).tolist())
    layers = {
        name: n
        for n, name in enumerate(("everyone", *map_model.card.labels))
        if n in populated_layers
    }
    for label in labels:
        if normalize_label(label) not in map(normalize_label, layers):
            raise InputError(
                f"{model} has no class {label!r}; expected one of: {', '.join(layers)}"
            )
    selected_labels = [
        normalize_label(label) for label in labels or list(layers)[:_MAX_PLOTTED_CLASSES]
    ]
    layers = {
        name: layer for name, layer in layers.items() if normalize_label(name) in selected_labels
    }
    background = _read_scenes([scene], scene_settings)[0] if scene else None
    y_down = (
        scene_settings.is_y_down(scene)
        if scene
        else get_explicit_options(values).get("y_axis") == "down"
    )
    save_figure(draw_navigation_map(navigation, layers, background, y_down=y_down), out)
    click.echo(f"Wrote {out}, with {', '.join(layers)}.")


@click.command()
@click.argument("model")
@click.option(
    "--start", type=float, nargs=2, required=True, metavar="X Y", help="Start position in metres."
)
@click.option(
    "--velocity", type=float, nargs=2, required=True, metavar="X Y", help="Initial velocity in m/s."
)
@click.option(
    "--goal",
    type=float,
    nargs=2,
    metavar="X Y",
    help="Goal position. Without it, the route ends at the map's edge.",
)
@click.option("--label", default="", help="The pedestrian's class.")
@click.option("--selection", type=click.Choice(SELECTIONS), default="mean", show_default=True)
@click.option("--map", "map_file", type=PATH, help="ROS map YAML file whose walls clip the route.")
@add_settings_options(RouteSettings, exclude=DbnSettings.get_names())
def route(model: str, label: str, selection: str, map_file: Path | None, **values: Any) -> None:
    """Simulate a complete route from a start state, and print it as CSV."""
    map_model = _load_map_model(model)
    navigation = load_navigation_map(map_model)
    settings = RouteSettings.from_known_keys({**map_model.card.settings, **values})
    start, velocity, goal = (np.array([values[n] or (0, 0)]) for n in ("start", "velocity", "goal"))
    if not (np.abs([start, goal]) < MAX_COORDINATE).all() or not np.linalg.norm(velocity) < 100:
        raise InputError(
            f"--start and --goal must be within {MAX_COORDINATE:g} m of the origin, "
            "and --velocity must be below 100 m/s"
        )
    if not navigation.count_nearby_visits(start).any():
        raise InputError(
            f"--start is outside the map: {model} has no counts near {values['start']}"
        )
    layers = encode_labels(np.array([label], object), map_model.card.labels)
    termination = (
        {"goals": goal}
        if values["goal"]
        else {"bounds": navigation.compute_bounds(_MARGIN_PATCHES)}
    )
    (routes,) = simulate_routes(navigation, settings, start, velocity, layers, **termination)
    path = routes.select(selection, settings.averaged)
    if map_file:
        path = Walls(read_ros_map(map_file)).clip_paths(start, path[None, None])[0, 0]
    click.echo("\n".join(["x,y", *(f"{x:.3f},{y:.3f}" for x, y in path)]))


@click.command()
@click.argument("scene", type=PATH)
@add_output_option("The model file", ".model")
@click.option(
    "--known",
    type=(str, PATH),
    metavar="MODEL SCENE",
    multiple=True,
    help="A source map and its scene. For a ROS map, defaults to simulated halls.",
)
@click.option("--parser", type=PATH, help="A scene parser, if SCENE is an overhead photograph.")
@add_settings_options(
    PipelineSettings,
    SceneSettings,
    TransferSettings,
    exclude=list_settings_except(PipelineSettings, "site"),
)
def transfer(
    scene: Path, out: Path, known: tuple[tuple[str, Path], ...], parser: Path | None, **values: Any
) -> None:
    """Create a map for a SCENE without tracks: a ROS map YAML file, label image or photograph."""
    if not known and not SceneSettings.is_ros_map(scene):
        raise InputError("an image needs --known MODEL SCENE: a source map and its label image")
    models = [_load_map_model(name) for name, _ in known]
    paths = [scene, *(path for _, path in known)]
    target_scene, *scenes = _read_scenes(paths, SceneSettings.from_known_keys(values), parser)
    sources = list(zip(models, scenes, strict=True)) or build_simulated_halls()
    model = transfer_models(
        sources, target_scene, values["site"], TransferSettings.from_known_keys(values)
    )
    origins = [Path(name).name for name, _ in known] or ["simulated halls"]
    _save_map_model(model, out, {"scene": scene.name, "transferred from": origins})


@click.command("train-parser")
@click.option(
    "--example",
    "examples",
    type=(PATH, PATH),
    metavar="PHOTOGRAPH LABELS",
    multiple=True,
    required=True,
    help="An overhead photograph and its label image.",
)
@add_output_option("The scene parser", ".parser")
def train_parser(examples: tuple[tuple[Path, Path], ...], out: Path) -> None:
    """Train a scene parser on labelled overhead photographs."""
    pairs = []
    for photograph, label_path in examples:
        pairs.append((read_rgba(photograph)[..., :3], read_labels(label_path)))
        if pairs[-1][0].shape[:2] != pairs[-1][1].shape:
            raise InputError(
                f"{label_path} has shape {pairs[-1][1].shape}, "
                f"expected {pairs[-1][0].shape[:2]} to match {photograph}"
            )
    parser = _import_parser_type().fit(pairs)
    parser.write(out)
    click.echo(f"Wrote {out}, with {len(set(parser.labels.tolist()))} classes.")


@click.command()
@click.argument("photograph", type=PATH)
@click.option("--parser", type=PATH, required=True, help="A file from `map train-parser`.")
@add_output_option("The label image", ".png")
def parse(photograph: Path, parser: Path, out: Path) -> None:
    """Segment an overhead photograph, so the labels can be checked or edited before a transfer."""
    write_labels(_import_parser_type().read(parser).parse(read_rgba(photograph)[..., :3]), out)
    click.echo(f"Wrote {out}.")


@click.group(commands=[fit, merge, draw, route, transfer, train_parser, parse])
def command() -> None:
    """Fit, draw and transfer navigation maps."""
