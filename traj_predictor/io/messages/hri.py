"""ROS4HRI (REP-155) tracks: a list of ids, with each position in a TF frame of its own."""

import math

from traj_predictor.io.messages.adapter import Columns
from traj_predictor.io.tf_buffer import TransformBuffer

HRI_TYPE = "hri_msgs/msg/IdsList"
HRI_FRAME_PREFIXES = {"bodies": "body_", "persons": "person_", "faces": "face_"}

# A frame that lags the newest by more than this does not delay the others.
_MAX_LAG_SECONDS = 0.25


class HriSampler:
    """Samples the listed people when their frames advance, since a list may be sent only once."""

    def __init__(self) -> None:
        self.sample_times: dict[str, float] = {}
        """The stamp of the latest sample of each listed id."""
        self._prefixes: list[str] = []

    def set_ids(self, ids: list[str], topic: str) -> None:
        self.sample_times = {key: self.sample_times.get(key, -math.inf) for key in ids}
        named = [prefix for name, prefix in HRI_FRAME_PREFIXES.items() if name in topic.split("/")]
        self._prefixes = named or list(HRI_FRAME_PREFIXES.values())

    def take_sample(self, buffer: TransformBuffer) -> tuple[float, Columns] | None:
        """Return the stamp and columns of the people with a new position, if there are any."""
        spans = {
            track_id: (prefix + track_id, *span)
            for prefix in reversed(self._prefixes)
            for track_id in self.sample_times
            if (span := buffer.get_time_span(prefix + track_id))
        }
        if not spans:
            return None
        newest = max(end for _, _, end in spans.values())
        stamp = min(end for _, _, end in spans.values() if end >= newest - _MAX_LAG_SECONDS)
        frames = {
            track_id: frame
            for track_id, (frame, start, end) in spans.items()
            # An earlier sample that is later than the frame's end precedes a clock rewind.
            if start <= stamp <= end and not stamp <= self.sample_times[track_id] <= end
        }
        if not frames:
            return None
        self.sample_times.update(dict.fromkeys(frames, stamp))
        origins = [(0.0, 0.0, 0.0)] * len(frames)
        return stamp, {"id": list(frames), "position": origins, "frame": list(frames.values())}
