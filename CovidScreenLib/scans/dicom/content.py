"""What the pixels of a CT series stand for. Dual-energy and perfusion software files its maps under modality CT."""

import re
from enum import Enum
from typing import NamedTuple

from pydicom import uid


class Content(Enum):
    CONVENTIONAL = "a conventional image"
    MONOENERGETIC = "a virtual monoenergetic image"
    NON_CONTRAST = "a virtual non-contrast image"
    DUAL_ENERGY_MAP = "a dual-energy map"
    PERFUSION_MAP = "a perfusion map"
    PARAMETRIC_MAP = "a parametric map"

    @property
    def is_map(self) -> bool:
        return self in (Content.DUAL_ENERGY_MAP, Content.PERFUSION_MAP, Content.PARAMETRIC_MAP)


class _Sign(NamedTuple):
    content: Content
    words: str
    only_if_derived: bool = False
    """Plain scans have such words in their protocol's name too, as in "Chest with iodine"."""


# The terms of PS3.3 C.8.2.1.1.1 and C.11.1.1.2, and the words of scanners that predate them. The first that matches
# holds, because a map often names the image that it was made from.
_SIGNS = (
    _Sign(Content.DUAL_ENERGY_MAP, "MAT (SPECIFIC|FRACTIONAL|MODIFIED|VALUE BASED)|EFF ATOMIC NUM|MG ?ML|MG CM"),
    _Sign(Content.DUAL_ENERGY_MAP, "Z ?EFF(ECTIVE)?|EFFECTIVE Z|(ELECTRON|MATERIAL) DENSITY"),
    _Sign(Content.DUAL_ENERGY_MAP, "IODINE (MAP|DENSITY|OVERLAY|(NO )?WATER)|WATER IODINE"),
    _Sign(Content.PERFUSION_MAP, "PERFUSION MAP|PBV|R?CB[FV]|MTT|TTP|BLOOD (VOLUME|FLOW)|ML ML MIN"),
    _Sign(Content.PARAMETRIC_MAP, "PARAMETRIC"),
    _Sign(Content.NON_CONTRAST, "MAT REMOVED|VNC|GSI VUE|VIRTUAL (NON ?CONTRAST|UNENHANCED|NATIVE)"),
    _Sign(Content.DUAL_ENERGY_MAP, "(?<!WITH )(?<!WITHOUT )IODINE(?! CONTRAST)", only_if_derived=True),
    _Sign(Content.PERFUSION_MAP, "PERFUSION", only_if_derived=True),
    _Sign(Content.PARAMETRIC_MAP, "SUBTRACTION", only_if_derived=True),
    _Sign(Content.MONOENERGETIC, "VMI|KEV|MONO ?E|MONOENERGETIC|MONOCHROMATIC|GSI MONO"),
)
_OTHER_UNITS = re.compile(r"EDW?|PCT|OD|(?!N/A$).*[%/].*")
"""`US`, unspecified, is not among them: many plain CT series have it."""
_PROJECTION = re.compile(
    r"""
    (MIP|MINIP|MAXIP|MNIP) (?: S?(?![A-Z]) | AX|COR|SAG|TRA|LUNG|CHEST|THORA|THIN|THICK|SLAB|MPR )
    | (?<![A-Z]) (M[ ]I[ ]P | M(IN|AX)[ ]IP) S?(?![A-Z])
    | M(AX|IN)[A-Z]*[ ]?INTENS
    | ^(ORIGINAL|DERIVED)[ ].*\b(MAXIMUM|MINIMUM)\b
    """,
    re.VERBOSE,
)
"""MIP and MinIP: in the plural, joined to other words, in parts, spelt out, and as Enhanced CT's image type. Where a
letter follows, it must begin a word of the trade, since "hemipelvis" and "MIPAV" are no projections."""


def names_a_projection(text: str) -> bool:
    return bool(_PROJECTION.search(" ".join(re.findall("[A-Z]+", text.upper()))))


def content_of(sop_class: str, image_type: tuple[str, ...], rescale_type: str, description: str) -> Content:
    words = " ".join(re.findall("[A-Z]+", " ".join((*image_type, rescale_type, description)).upper()))
    signs = [sign for sign in _SIGNS if "DERIVED" in image_type or not sign.only_if_derived]
    content = next((sign.content for sign in signs if re.search(rf"\b({sign.words})\b", words)), Content.CONVENTIONAL)
    has_other_units = sop_class == uid.ParametricMapStorage or _OTHER_UNITS.fullmatch(rescale_type.upper())
    return Content.PARAMETRIC_MAP if has_other_units and not content.is_map else content
