"""The definition of a study, the settings that studies share, and their discovery."""

import importlib
import os
import pkgutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from traj_predictor.benchmarks import studies
from traj_predictor.core.errors import InputError
from traj_predictor.core.parallel import ParallelSettings, map_parallel
from traj_predictor.core.settings import Settings, setting
from traj_predictor.core.table import Table

DATA_VARIABLE = "TRAJ_PREDICTOR_DATA"

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class StudySettings(Settings):
    data: str = setting("", "The directory of public data sets. Default: $TRAJ_PREDICTOR_DATA.")
    out: str = setting("results", "The directory for plots, trained models and cached results.")

    @property
    def data_root(self) -> str:
        return self.data or os.environ.get(DATA_VARIABLE, "")

    def get_dataset_directory(self, name: str) -> Path:
        if not self.data_root:
            raise InputError(
                f"this study needs {name}; give --data or set {DATA_VARIABLE}, "
                "naming the directory of `traj-predictor data fetch`"
            )
        directory = Path(self.data_root).expanduser() / name
        if not directory.exists():
            raise InputError(
                f"this study needs {directory}, which does not exist; "
                f"run: traj-predictor data fetch {name}"
            )
        return directory

    def prepare_output_path(self, name: str) -> Path:
        path = Path(self.out).expanduser() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


@dataclass(frozen=True)
class ParallelStudySettings(ParallelSettings, StudySettings):
    """Settings of a study whose independent jobs can run on several cores or on a cluster."""


@dataclass(frozen=True)
class TrainingStudySettings(StudySettings):
    """Settings of a study that trains networks."""

    device: str = setting(
        "cpu", "The training device. Scoring uses the CPU.", choices=("cpu", "cuda")
    )


StudySettingsType = TypeVar("StudySettingsType", bound=StudySettings)


@dataclass(frozen=True)
class Study(Generic[StudySettingsType]):
    settings_type: type[StudySettingsType]
    run: Callable[[StudySettingsType], Iterable[Table]]


def map_jobs(
    settings: StudySettings, function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`function(item)` for each item, in order; in parallel if the study has settings for that."""
    if isinstance(settings, ParallelSettings):
        return map_parallel(function, items, settings)
    return map(function, items)


def validate_choices(name: str, selected: Sequence[str], choices: Collection[str]) -> Sequence[str]:
    """Return `selected`, the values of the setting `name`, or all `choices` if it is empty."""
    if not set(selected) <= set(choices):
        raise InputError(f"{name} must be among {', '.join(choices)}; got {', '.join(selected)}")
    return selected or list(choices)


def list_study_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(studies.__path__)]


def find_study(name: str) -> Study[Any]:
    if name not in list_study_names():
        raise InputError(f"there is no study {name!r}; there are: {', '.join(list_study_names())}")
    study: Study[Any] = importlib.import_module(
        f"{studies.__name__}.{name.replace('-', '_')}"
    ).STUDY
    return study
