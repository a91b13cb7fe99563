"""The many names of a grade."""

import re
from collections.abc import Sequence
from dataclasses import replace

from CovidScreenLib.errors import Refusal
from CovidScreenLib.networks.grader import ANY_DISEASE
from CovidScreenLib.training.cache import Entry
from CovidScreenLib.vocabulary import Grade

NAMES = {
    Grade.NOR.value: ("nor", "ct0", "0", "normal", "healthy"),
    Grade.MILD.value: ("mincp", "ct1", "1", "mild"),
    Grade.MODERATE.value: ("moncp", "ct2", "2", "moderate"),
    Grade.SEVERE.value: ("sencp", "ct3", "ct4", "3", "4", "severe", "critical"),
    ANY_DISEASE: ("ncp", "covid", "covid19"),
}
EXPECTED = "NOR, MiNCP, MoNCP, SeNCP, CT-0 to CT-4, or NCP for disease of any grade"


def grade_named(text: str) -> str | None:
    whole = re.sub(r"^'?0*(\d)([.,]0+)?$", r"\1", text.strip())
    plain = re.sub(r"(?<=[a-z])[\W_]+", "", whole.casefold())
    return next((grade for grade, names in NAMES.items() if plain in names), None)


def in_classes(entries: Sequence[Entry], count: int) -> list[Entry]:
    if count == 2:
        return [entry if entry.label == Grade.NOR else replace(entry, label=ANY_DISEASE) for entry in entries]
    if any(entry.label == ANY_DISEASE for entry in entries):
        raise Refusal(f"Some studies are labelled only {ANY_DISEASE}, so there can be two classes but not four.")
    return list(entries)


def most_classes(entries: Sequence[Entry]) -> int:
    return 2 if any(entry.label == ANY_DISEASE for entry in entries) else 4
