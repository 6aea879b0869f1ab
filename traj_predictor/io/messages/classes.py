"""Labels and actions from a separate topic, which may arrive before or after their tracks."""

import itertools
import math
from dataclasses import dataclass

from traj_predictor.core.limits import MAX_PEOPLE
from traj_predictor.io.messages.adapter import Adapter, Columns, make_field_getter
from traj_predictor.io.messages.cameras import YOLO_ADAPTER, get_vision_label, get_vision_score

CLASS_ADAPTERS = {
    "traj_predictor/msg/PersonClassArray": Adapter(
        make_field_getter("classes"),
        make_field_getter("id"),
        label=make_field_getter("label"),
        confidence=make_field_getter("label_confidence"),
        action=make_field_getter("action"),
        action_confidence=make_field_getter("action_confidence"),
    ),
    "vision_msgs/msg/Detection2DArray": Adapter(
        make_field_getter("detections"),
        make_field_getter("id"),
        label=get_vision_label,
        confidence=get_vision_score,
    ),
    "yolo_msgs/msg/DetectionArray": YOLO_ADAPTER,
}

_ACTION_TIMEOUT_SECONDS = 2.0
_MIN_ACTION_CONFIDENCE = 0.5
_UNMATCHED_SECONDS = 1.0
_ENTRY_TIMEOUT_SECONDS = 5.0
_MAX_ENTRIES = 2 * MAX_PEOPLE


@dataclass(slots=True)
class _Entry:
    first_received: float
    last_received: float = -math.inf
    last_matched: float = -math.inf
    label: str = ""
    confidence: float = 0.0
    action: str = ""
    action_received: float = -math.inf


class ClassificationCache:
    """The latest class of each id. Labels last as long as the track; actions expire after 2 s."""

    def __init__(self) -> None:
        self.unmatched_ids: list[str] = []
        """Ids that are being classified but have not been tracked."""
        self._entries: dict[str, _Entry] = {}
        self._last_tracked_times: dict[str, float] = {}
        self._last_expiry_time = -math.inf

    def add(self, columns: Columns, now: float) -> None:
        for row, track_id in enumerate(columns["id"]):
            classification = {field: column[row] for field, column in columns.items()}
            entry = self._entries[track_id] = self._entries.pop(track_id, _Entry(now))
            entry.last_received = now
            if classification.get("label"):
                entry.label, entry.confidence = (
                    classification["label"],
                    classification.get("confidence", 0.0),
                )
            low_confidence = 0 < classification.get("action_confidence", 0) < _MIN_ACTION_CONFIDENCE
            if classification.get("action") and not low_confidence:
                entry.action, entry.action_received = classification["action"], now
        excess = max(len(self._entries) - _MAX_ENTRIES, 0)
        for track_id in list(itertools.islice(self._entries, excess)):
            del self._entries[track_id]
        self._expire_entries(now)

    def fill(self, tracks: Columns, now: float) -> None:
        """Overwrite the tracker's labels and actions in `tracks` with the cached ones."""
        self._expire_entries(now)
        if len(self._last_tracked_times) < _MAX_ENTRIES:
            self._last_tracked_times.update(dict.fromkeys(tracks["id"], now))
        if not self._entries:
            return
        count = len(tracks["id"])
        labels, actions = (tracks.setdefault(name, [""] * count) for name in ("label", "action"))
        confidences = tracks.setdefault("confidence", [0.0] * count)
        for row, name in enumerate(tracks["id"]):
            if name and (entry := self._entries.get(name)):
                entry.last_matched = now
                if entry.label:
                    labels[row], confidences[row] = entry.label, entry.confidence
                if now - entry.action_received <= _ACTION_TIMEOUT_SECONDS:
                    actions[row] = entry.action

    def _expire_entries(self, now: float) -> None:
        if abs(now - self._last_expiry_time) < _UNMATCHED_SECONDS / 2:
            return
        self._last_expiry_time = now
        self._entries = {
            track_id: entry
            for track_id, entry in self._entries.items()
            if now - max(entry.last_received, entry.last_matched) <= _ENTRY_TIMEOUT_SECONDS
        }
        # A track may have ended before its first class message arrived.
        for track_id in self._entries.keys() & self._last_tracked_times.keys():
            self._entries[track_id].last_matched = self._last_tracked_times[track_id]
        self._last_tracked_times = {
            track_id: tracked_time
            for track_id, tracked_time in self._last_tracked_times.items()
            if abs(now - tracked_time) <= _ENTRY_TIMEOUT_SECONDS
        }
        self.unmatched_ids = [
            track_id
            for track_id, entry in self._entries.items()
            if entry.last_matched == -math.inf and now - entry.first_received > _UNMATCHED_SECONDS
        ]
