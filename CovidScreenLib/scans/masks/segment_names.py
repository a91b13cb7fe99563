"""What a segment is, by the names that people, Slicer, TotalSegmentator, Lung CT Analyzer and CovidScreen give."""

import re

from CovidScreenLib.core.vocabulary import Lobe, Opacity, Side

UNTYPED_OPACITY = 3
SIDELESS_LUNG = 3
_LUNG_WORDS = {"lung", "lungs", "lobe", "lobes"}
_SIDES = {"right": Side.RIGHT, "r": Side.RIGHT, "rt": Side.RIGHT, "left": Side.LEFT, "l": Side.LEFT, "lt": Side.LEFT}
_LEVELS = {"upper": "UPPER", "superior": "UPPER", "middle": "MIDDLE", "lower": "LOWER", "inferior": "LOWER"}
_FILLERS = {"of", "the", "both", "and", "whole", "total", "entire", "mask", "label", "seg", "segment", "segmentation"}
_INITIALS = {"".join(word[0] for word in lobe.words.split()) + "l": lobe for lobe in Lobe}
_OPACITIES = {
    r"ground ?glass|\bggo": Opacity.GROUND_GLASS,
    r"consolidat|collapse|atelecta|\bnon ?aerated|airless": Opacity.CONSOLIDATION,
    r"opacit|lesion|infect|infiltrat|covid|pneumoni|crazy paving|poorly aerated|\baffected": UNTYPED_OPACITY,
}
_DENIED = re.compile(r"\b(healthy|normal|clear|free|no|not)\b|\b(un|non) ?(infect|lesion|affected)")
"""As in "non-infected lung" and "lesion-free"."""


def is_default_name(name: str) -> bool:
    """Such as `Segment_1`, which says nothing."""
    return set(_words(name)) <= _FILLERS


def lobe_named(name: str) -> Lobe | None:
    words = set(_words(name)) - _FILLERS - _LUNG_WORDS
    if len(words) == 1:
        return _INITIALS.get(words.pop()) or (Lobe.RIGHT_MIDDLE if "middle" in name.lower() else None)
    sides, levels = words & _SIDES.keys(), words & _LEVELS.keys()
    if len(words) == 2 and sides and levels:
        return Lobe.__members__.get(f"{_SIDES[sides.pop()].name}_{_LEVELS[levels.pop()]}")
    return None


def lung_named(name: str) -> int | None:
    """A `Side` or SIDELESS_LUNG. Any other word, as in `lung nodule`, makes it something else."""
    if lobe := lobe_named(name):
        return lobe.side
    words = set(_words(name)) - _FILLERS
    sides = {_SIDES[word] for word in words & _SIDES.keys()}
    if not words or words - _LUNG_WORDS - _SIDES.keys():
        return None
    return sides.pop() if len(sides) == 1 else SIDELESS_LUNG


def opacity_named(name: str) -> int | None:
    """An `Opacity` or UNTYPED_OPACITY."""
    words = " ".join(_words(name))
    if _DENIED.search(words):
        return None
    return next((label for pattern, label in _OPACITIES.items() if re.search(pattern, words)), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
