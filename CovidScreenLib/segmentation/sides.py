"""The patient's true right and left, where the anatomy contradicts the header."""

import numpy as np

from CovidScreenLib.core.notices import Notice
from CovidScreenLib.core.vocabulary import Labels, Side
from CovidScreenLib.networks.segmenter.spec import Output

LEAST_SHARE_OF_OTHER_LUNG = 0.65
"""A lung that is smaller still may have drawn the heart over to its side, so the heart settles nothing."""
_OTHER_SIDE = np.array([0, Side.LEFT, Side.RIGHT], np.uint8)


def judge_sides(lungs: Labels, flags: tuple[Output, ...], is_dicom: bool) -> tuple[bool, list[Notice]]:
    """Whether the header's sides must be swapped, and what to say of it. `flags` are the orientation flags."""
    if not flags or Output.TURNED in flags:
        return False, []
    lies = " and ".join(flags)
    if Output.MIRRORED not in flags:
        sentence = (
            "By its header, the patient lies {lies}. The regions follow the anatomy. Right and left are the header's: "
            "no sign that they are swapped was found."
        )
        return False, [Notice("header_contradicted", sentence, lies=lies)]
    smaller, larger = sorted(np.count_nonzero(lungs == side.value) for side in Side)
    if smaller <= LEAST_SHARE_OF_OTHER_LUNG * larger:
        sentence = (
            "The scan seems to be {lies}, but lungs this unequal can shift the heart. Right and left are the header's, "
            "and may be swapped."
        )
        return False, [Notice("sides_uncertain", sentence, lies=lies)]
    if is_dicom and flags == (Output.MIRRORED,):  # A scanner can be told a wrong position, but none that mirrors.
        sentence = (
            "The heart lies on the right, which is taken for situs inversus. If the scan is mirrored instead, "
            "right and left are swapped."
        )
        return False, [Notice("situs_inversus", sentence)]
    sentence = (
        "By its anatomy the scan is {lies}, so the header's right and left were swapped, and all figures are for the "
        "true sides. If the patient has situs inversus, the header was right."
    )
    return True, [Notice("sides_swapped", sentence, lies=lies)]


def swapped(lungs: Labels) -> Labels:
    return _OTHER_SIDE[lungs]


def are_swapped(lungs: Labels) -> bool:
    """Whether the right lung lies where the header puts the patient's left."""
    by_column = np.bitwise_or.reduce(lungs, (0, 1))  # The sides are bits, so one quick pass finds both.
    right, left = (np.flatnonzero(by_column & side.value) for side in Side)
    return bool(len(right) and len(left) and right.mean() > left.mean())
