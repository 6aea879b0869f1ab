"""Temporal filtering of noisy class labels."""

import math

_DECAY_TIME_CONSTANT = 2.0
_SWITCH_THRESHOLD = 0.75
# Hysteresis: between the two thresholds the label is unchanged, which prevents flicker.
_HOLD_THRESHOLD = 0.6
_PRUNE_FRACTION = 0.01
_MAX_CANDIDATES = 8


class LabelVote:
    """An exponentially decaying, confidence-weighted vote on one track's label."""

    __slots__ = ("_stamp", "_weights", "label")

    def __init__(self) -> None:
        self.label = ""
        """The label whose vote fraction is above the threshold, or an empty string."""
        self._weights: dict[str, float] = {}
        self._stamp = -math.inf

    def add(self, stamp: float, label: str, confidence: float) -> bool:
        """Add one vote and return whether `self.label` changed."""
        decay = math.exp(-abs(stamp - self._stamp) / _DECAY_TIME_CONSTANT)
        self._stamp = stamp
        if label == self.label and len(self._weights) == 1:
            self._weights[label] = self._weights[label] * decay + confidence
            return False

        weights = {name: weight * decay for name, weight in self._weights.items()}
        weights[label] = weights.get(label, 0.0) + confidence
        total = sum(weights.values())
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)[:_MAX_CANDIDATES]
        self._weights = {
            name: weights[name] for name in ranked if weights[name] > _PRUNE_FRACTION * total
        }
        previous, best_label = self.label, ranked[0]
        threshold = _HOLD_THRESHOLD if best_label == previous else _SWITCH_THRESHOLD
        self.label = best_label if weights[best_label] >= threshold * total else ""
        return self.label != previous
