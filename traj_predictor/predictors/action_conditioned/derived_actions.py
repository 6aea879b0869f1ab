"""Actions derived for tracks without action labels. A name prefix marks them as derived."""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch

from traj_predictor.core.arrays import Ints
from traj_predictor.models.encoding import encode_labels, normalize_label
from traj_predictor.predictors.action_conditioned.layers import MotionActions, SegmentClasses
from traj_predictor.runtime.model_file import ModelCard

MOTION_PREFIX = "motion-derived/"
SEGMENT_PREFIX = "segment/"


class _Rule(NamedTuple):
    slow: str = "Stand"
    moving: str = "Walk"
    threshold: float = 0.55
    """In m/s; lies between the mean speeds of the two actions in THÖR-MAGNI Act."""


# Motion alone cannot distinguish picking from delivering, or a loaded carrier from an empty one.
_RULES = {
    normalize_label(role): rule
    for role, rule in {
        "Visitors-Alone": _Rule("DrawCard"),
        "Visitors-Group": _Rule("ObserveCardDraw"),
        "Carrier-Large Object": _Rule("ObserveCardDraw", "WalkLO"),
        "Carrier-Box": _Rule("HandleBox", "WalkBox", 0.9),
        "Carrier-Bucket": _Rule("HandleBucket", "WalkBucket", 1.0),
        "Visitors-Alone HRI": _Rule("HRI"),
        "Carrier-Storage Bin HRI": _Rule("HandleStorageBin", "WalkStorageBin"),
    }.items()
}


def add_derived_actions(card: ModelCard) -> ModelCard:
    """Return `card` with the actions that its `derive` setting can produce appended."""
    names = []
    if card.settings["derive"] == "motion":
        names = [name for pair in _list_motion_actions(card) for name in pair]
    elif card.settings["derive"] == "segments":
        names = _list_segment_actions(card)
    return dataclasses.replace(card, actions=tuple(dict.fromkeys([*card.actions, *names])))


def assign_action_codes(deriver: MotionActions | SegmentClasses, card: ModelCard) -> None:
    """Write the code of each derived action into the buffers of `deriver`."""
    if isinstance(deriver, MotionActions):
        deriver.thresholds.copy_(torch.tensor([[rule.threshold] for rule in _get_rules(card)]))
        deriver.codes.copy_(torch.tensor(_encode_actions(_list_motion_actions(card), card)))
    else:
        deriver.codes.copy_(torch.tensor(_encode_actions(_list_segment_actions(card), card)))


def _get_rules(card: ModelCard) -> list[_Rule]:
    """Return one rule per label code. With `use_class` off, all are equal so no label leaks."""
    roles = card.labels if card.settings["use_class"] else [""] * len(card.labels)
    return [_RULES.get(normalize_label(role), _Rule()) for role in ("", *roles)]


def _list_motion_actions(card: ModelCard) -> list[list[str]]:
    return [[MOTION_PREFIX + rule.slow, MOTION_PREFIX + rule.moving] for rule in _get_rules(card)]


def _list_segment_actions(card: ModelCard) -> list[str]:
    return [f"{SEGMENT_PREFIX}{index}" for index in range(card.settings["segment_classes"])]


def _encode_actions(names: list[str] | list[list[str]], card: ModelCard) -> Ints:
    return encode_labels(np.array(names, object), card.actions)
