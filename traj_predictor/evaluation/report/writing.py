"""A self-contained HTML report, whose content security policy blocks all external resources."""

import base64
import gzip
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

from traj_predictor.core.files import atomic_write
from traj_predictor.evaluation.breakdown import Location
from traj_predictor.evaluation.replayed import PUBLISHED
from traj_predictor.evaluation.report.examples import ReportExamples
from traj_predictor.evaluation.scoring import NEARBY_DISTANCE
from traj_predictor.evaluation.statistics import CONFIDENCE, MIN_TRACK_COUNT

_PAGE_DIRECTORY = Path(__file__).with_name("page")
_SCRIPTS = ("elements", "charts", "top_view", "verdict", "errors", "examples", "page")


def write_report(
    results: Mapping[str, Any], examples: ReportExamples, settings: Mapping[str, Any], path: Path
) -> None:
    """Write the `results` of `build_results`. `settings` are listed for reproducibility."""
    data = {
        "results": results,
        "settings": settings,
        "reference": results["reference"],
        "nearbyDistance": NEARBY_DISTANCE,
        "published": PUBLISHED,
        "confidence": CONFIDENCE,
        "minTrackCount": MIN_TRACK_COUNT,
        **_collect_graphics(results, examples),
    }
    # Base64 prevents ids and labels from being parsed as markup.
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 6, mtime=0)
    script = "".join(_read_asset(f"{name}.js") for name in _SCRIPTS)
    page = Template(_read_asset("page.html")).substitute(
        style=_read_asset("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=base64.b64encode(packed).decode(),
    )
    with atomic_write(path) as temporary:
        temporary.write_bytes(page.encode())


def _collect_graphics(results: Mapping[str, Any], examples: ReportExamples) -> dict[str, Any]:
    """Return cases, clips and map images, with duplicate clips and images stored once."""
    clips: dict[int, Any] = {}
    for title, (_, clip) in examples.clips.items():
        clips.setdefault(id(clip), {"titles": [], **clip})["titles"].append(title)
    cases = {model: [case.content for case in group] for model, group in examples.cases.items()}

    locations = {Location(location["name"], location["in_site"]) for location in results["places"]}
    locations |= {
        example["place"] for group in (clips.values(), *cases.values()) for example in group
    }
    map_images: dict[str, Any] = {}
    for location in sorted(locations & examples.map_images.keys()):
        image = examples.map_images[location]
        map_images.setdefault(repr(image), {"places": [], **image})["places"].append(location.name)
    return {"cases": cases, "clips": list(clips.values()), "mapImages": list(map_images.values())}


def _read_asset(name: str) -> str:
    return (_PAGE_DIRECTORY / name).read_text(encoding="utf-8")
