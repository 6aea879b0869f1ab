"""The interface between the pipeline and a prediction method."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from traj_predictor.core.arrays import Array, Floats, Ints, Mask
from traj_predictor.core.grid import Grid
from traj_predictor.core.settings import Settings
from traj_predictor.core.windows import Windows, WindowSettings
from traj_predictor.runtime.backend import Backend, ComputeSettings, open_backend
from traj_predictor.runtime.device_selection import DeviceSelector, create_gpu_backend
from traj_predictor.runtime.model_file import Model, ModelCard
from traj_predictor.site.memory import SiteMemory
from traj_predictor.site.memory_sections import MemoryOwner

# A typical large crowd. It is not a bucket size, so the GPU check also exercises padding.
PROBE_PERSON_COUNT = 20

_CUDA_BACKEND_FACTORY = "traj_predictor.runtime.cuda_backend:open_cuda_backend"


@dataclass(slots=True)
class Samples:
    """S weighted futures of T steps for each of N people, unordered, in the windows' frame."""

    paths: Floats
    """(N, S, T, 2) positions in metres."""
    weights: Floats
    """(N, S) sample weights. Each row sums to 1."""
    covariances: Floats | None = None
    """(N, S, T, 2, 2) in square metres. If None, they are derived from the card's `spread`."""
    extras: Mapping[str, Array] = field(default_factory=dict)
    """Optional outputs with N rows. `clusters` is (N, S) and is reordered with its samples."""
    declined: Mask | None = None
    """(N,) true for rows that the method cannot forecast. They get the Kalman fallback."""
    mode_ids: Ints | None = None
    """(N, S) ids from the pipeline's mode filter. A predictor leaves it None."""

    def take(self, rows: Mask | Ints) -> "Samples":
        return _combine_samples([self], lambda columns: columns[0][rows])

    @staticmethod
    def concatenate(parts: Sequence["Samples"]) -> "Samples":
        return _combine_samples(parts, np.concatenate)


def _combine_samples(parts: Sequence[Samples], combine: Callable[[list[Array]], Array]) -> Samples:
    def combine_column(name: str) -> Any:
        columns = [getattr(part, name) for part in parts]
        return None if columns[0] is None else combine(columns)

    extras = {name: combine([part.extras[name] for part in parts]) for name in parts[0].extras}
    return Samples(
        combine_column("paths"),
        combine_column("weights"),
        combine_column("covariances"),
        extras,
        combine_column("declined"),
    )


class Predictor(ABC):
    """Base class of prediction methods. An instance holds one loaded model.

    A subclass implements `predict`; the other methods are optional hooks. The pipeline handles
    tracking, resampling, ranking, the Kalman fallback and walls. Register a subclass under the
    entry-point group `traj_predictor.predictors`.

    Args:
        model: The model's card, weights and optional ONNX graph.
        compute: The device and thread count to use.

    Attributes:
        card: `model.card`. `card.window` holds the step, history length and horizon.
        compute: The `compute` argument.
        horizon: The number of steps that `predict` returns. The caller may raise it to
            `max_horizon`.
        max_horizon: The number of steps that the model was trained for. A subclass may raise it.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    features: ClassVar[int] = 1
    """Input feature version. Increment it when a change to the inputs invalidates stored models."""
    trainer: ClassVar[str] = ""
    """The "module:function" that turns a `TrainingJob` into a `Model`."""
    needs_training: ClassVar[bool] = True
    """If false, the kind's name loads a model with default settings."""

    min_history: int = 2
    """Tracks with fewer observed steps get the Kalman fallback."""
    in_site_frame: bool = False
    """If true, `predict` receives windows in the map frame, and its paths are transformed back."""
    learning_steps: int = 0
    """History length that `learn` requires. If 0, `learn` is never called."""
    trusts_map: bool = True
    """While false, the pipeline does not clip paths at walls."""
    memory: SiteMemory | None = None
    """The site memory that is loaded from and saved to `site_file`, if the method has one."""
    memory_owner: MemoryOwner | None = None
    """Set by a method that keeps other sections in `site_file` than that of `memory`."""
    placement: DeviceSelector | None = None
    """Set by a method with GPU support, unless `compute.device` is "cpu"."""

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        self.card = model.card
        self.compute = compute
        self.max_horizon = self.horizon = model.card.window.horizon

    @property
    def on_gpu(self) -> bool:
        return self.placement is not None and self.placement.on_gpu

    @property
    def gpu_fault(self) -> str:
        """The error that caused a fallback from the GPU to the CPU, or an empty string."""
        return self.placement.fault if self.placement else ""

    @classmethod
    def is_tied_to_site(cls, settings: Mapping[str, object]) -> bool:  # noqa: ARG003
        """Return whether a model trained with `settings` is valid only at its training site."""
        return False

    @abstractmethod
    def predict(self, windows: Windows, modes: int) -> Samples:
        """Forecast all rows of `windows` in one batch.

        Args:
            windows: N >= 1 histories from one or more scenes. `windows.history` is (N, H, 2), in
                metres.
            modes: The number of paths that the caller keeps. The result may have any number of
                samples: the caller clusters and ranks them.

        Returns:
            Samples of `horizon` steps for all N rows, in the frame of `windows`.

        Raises:
            ModelError: The model cannot run. The predictor node then uses the Kalman fallback.
        """

    def learn(self, windows: Windows) -> None:  # noqa: B027
        """Update online state. Called once per step, except while `learn_site` is false.

        Args:
            windows: `learning_steps` steps of history in the input frame, for the visible tracks.
                The robot and tracks whose label profile bypasses the model are excluded.
        """

    def forget(self) -> None:  # noqa: B027
        """Stop using what `learn` has accumulated since loading. Called when the clock rewinds.

        It must not remove anything from what is saved to `site_file`.
        """

    def set_map(self, occupancy: Grid | None) -> None:  # noqa: B027
        """Receive the occupancy map, in the map frame, or None when the map is removed.

        Assign new attributes instead of modifying existing objects: see `prepare_map`.
        """

    def prepare_map(self, occupancy: Grid | None) -> Callable[[], None]:
        """Run `set_map` on a shallow copy, so that another thread can keep calling `predict`.

        Returns:
            A function that copies the attributes that `set_map` assigned to this predictor.
        """
        staged = copy.copy(self)
        before = vars(staged).copy()
        staged.set_map(occupancy)
        assigned = {
            name: value
            for name, value in vars(staged).items()
            if name not in before or value is not before[name]
        }
        return lambda: vars(self).update(assigned)

    def site_visits(self) -> Grid | None:
        """Return a grid of visit levels from 0 to 100 (-1 if unvisited), or None without data."""
        return self.memory.make_visit_grid() if self.memory else None

    def report(self) -> dict[str, str]:
        """Return diagnostics as key-value pairs: `device`, plus any keys that a subclass adds."""
        return {"device": self.placement.summary if self.placement else "cpu"}


class NeuralPredictor(Predictor):
    """Base class of methods that run a network.

    A subclass sets `network`, implements `inputs`, and calls `run(inputs)` in `predict`. `run` maps
    named input arrays to named output arrays on the configured device.
    """

    network: ClassVar[str]
    """The `Network` as "module:class": a string, so that CPU inference never imports torch."""

    def __init__(self, model: Model, compute: ComputeSettings) -> None:
        super().__init__(model, compute)
        self.in_site_frame = self.is_tied_to_site(model.card.settings)
        self.run: Backend = self._open_cpu_backend(model)
        if compute.device != "cpu":
            probe_inputs = self.inputs(
                self.card, make_synthetic_crowd(self.card.window, PROBE_PERSON_COUNT), 1
            )
            self.run = self.placement = DeviceSelector(
                compute.device,
                self.run,
                lambda: create_gpu_backend(
                    _CUDA_BACKEND_FACTORY, model, self.network, probe_inputs
                ),
                probe_inputs,
            )

    def _open_cpu_backend(self, model: Model) -> Backend:
        return open_backend(model, self.network, self.compute)

    @classmethod
    @abstractmethod
    def inputs(cls, card: ModelCard, windows: Windows, modes: int) -> dict[str, Array]:
        """Build the named network inputs, N rows each, for inference, training and export."""


def make_synthetic_crowd(window: WindowSettings, person_count: int) -> Windows:
    """Return one synthetic scene around the origin, for checking and timing a back end."""
    rng = np.random.default_rng(0)
    velocities = rng.normal(0, 0.7, (person_count, 1, 2))
    velocities = velocities + rng.normal(0, 0.1, (person_count, window.history, 2))
    paths = rng.normal(0, 3, (person_count, 1, 2)) + velocities.cumsum(axis=1) * window.step
    crowd = Windows.from_paths(paths, window.history, window.step).drop_future()
    crowd.scenes = np.zeros_like(crowd.scenes)
    return crowd
