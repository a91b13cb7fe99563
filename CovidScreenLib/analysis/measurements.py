"""The one table of measurements. `result.json`, the cohort's table, the report, DICOM and the panel all follow it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from typing import TYPE_CHECKING, Any

from CovidScreenLib.analysis.tally import LOBES, LUNGS, Part, Tally
from CovidScreenLib.core.vocabulary import PRIVATE_SCHEME, Code, Opacity

if TYPE_CHECKING:
    from CovidScreenLib.analysis.findings import Findings

NO_VALUE = "-"


@dataclass(frozen=True)
class Unit:
    symbol: str
    code: Code
    shown_decimals: int
    stored_decimals: int


class Group(Enum):
    """Where in `result.json` a measurement is."""

    EXTENT = auto()
    """In each row of `regions` and of `lobes.by_lobe`."""
    DENSITY = auto()
    """In `density`, of the result and of each row of `lobes.by_lobe`."""
    SCORE = auto()
    PLEURA = auto()


@dataclass(frozen=True)
class Measurement:
    key: str
    label: str
    unit: Unit
    group: Group
    description: str
    formula: Callable[[Tally], float | None] | None = None
    """None for what is not a count of the lung's voxels."""
    parts: tuple[Part, ...] = (*LUNGS, *LOBES)
    headline: bool = False
    """Whether it is worth a row where room is short."""
    of_type: Opacity | None = None
    """If it measures one type of opacity alone."""
    coded_as: Code | None = None
    derivation: Code | None = None
    range_key: str | None = None
    of_emphysema: bool = False
    """Whether it rests on the darkest voxels, and is withheld where those cannot be trusted."""

    @property
    def decimals(self) -> int:
        return self.unit.shown_decimals

    @property
    def title(self) -> str:
        return f"{self.label}, {self.unit.symbol}" if self.unit.symbol else self.label

    @property
    def code(self) -> Code:
        """DICOM's own where it has one. A Code Value holds 16 characters."""
        return self.coded_as or Code(PRIVATE_SCHEME, self.key.removesuffix("_percent").upper()[:16], self.label)

    def measure(self, tally: Tally) -> float | None:
        assert self.formula
        value = self.formula(tally) if tally.shows_emphysema or not self.of_emphysema else None
        return None if value is None else round(value, self.unit.stored_decimals)

    def value(self, findings: Findings, part: str) -> float | None:
        """None where it was not measured or does not apply. An absent lung has a volume, and nothing else."""
        if part not in self.parts:
            return None
        if self.group is Group.PLEURA:
            by_side = getattr(findings, self.key)
            return by_side and (sum(by_side.values()) if part == Part.BOTH else by_side[part])
        figures = _figures_of(findings, Part(part))
        return figures.get(self.key) if figures.get("volume_ml") or self.unit.symbol == "mL" else None

    def range(self, findings: Findings, part: str) -> tuple[float, float] | None:
        if not self.range_key or self.value(findings, part) is None:
            return None
        ends = _figures_of(findings, Part(part)).get(self.range_key)
        return (ends[0], ends[1]) if ends else None

    def format(self, value: float | None, unit: bool = True) -> str:
        if value is None:
            return NO_VALUE
        number, symbol = f"{value:z.{self.decimals}f}", self.unit.symbol if unit else ""
        return f"{number}{symbol}" if symbol in ("%", "") else f"{number} {symbol}"

    def text(self, findings: Findings, part: str, unit: bool = True) -> str:
        """A small amount never reads as none."""
        value, least = self.value(findings, part), 10**-self.decimals
        if value and self.unit.symbol != "HU" and self.format(value) == self.format(0):
            return f"<{self.format(least, unit)}"
        return self.format(value, unit)

    def range_text(self, findings: Findings, part: str, unit: bool = True) -> str | None:
        """None too where both ends read alike."""
        ends = self.range(findings, part)
        if ends is None or self.format(ends[0]) == self.format(ends[1]):
            return None
        return f"{self.format(ends[0], unit=False)} to {self.format(ends[1], unit)}"


def parts_of(findings: Findings) -> list[Part]:
    """The lungs, and then the lobes that were measured."""
    return [*LUNGS, *(Part(row["lobe"]) for row in _lobe_rows(findings))]


def _lobe_rows(findings: Findings) -> list[dict[str, Any]]:
    return findings.lobes["by_lobe"] if findings.lobes else []


def _figures_of(findings: Findings, part: Part) -> Mapping[str, Any]:
    """All that a result holds of one part, by key."""
    if part.lobe:
        row = next((row for row in _lobe_rows(findings) if row["lobe"] == part), {})
        return row | (row.get("density") or {})
    return {
        **findings.region(part, "whole"),
        **(findings.density or {}).get(part, {}),
        **(findings.lobes or {}),
        "involvement_range_percent": (findings.involvement_range_percent or {}).get(part),
    }


PERCENT = Unit("%", Code("UCUM", "%", "percent"), shown_decimals=1, stored_decimals=2)
ML = Unit("mL", Code("UCUM", "ml", "milliliter"), shown_decimals=0, stored_decimals=1)
HU = Unit("HU", Code("UCUM", "[hnsf'U]", "Hounsfield unit"), shown_decimals=0, stored_decimals=1)
GRAM = Unit("g", Code("UCUM", "g", "gram"), shown_decimals=0, stored_decimals=1)
OF_5 = Unit("", Code("UCUM", "{0:5}", "range: 0:5"), shown_decimals=0, stored_decimals=0)
OF_25 = Unit("", Code("UCUM", "{0:25}", "range: 0:25"), shown_decimals=0, stored_decimals=0)

_VOLUME = Code("SCT", "118565006", "Volume")
_ATTENUATION = Code("DCM", "112031", "Attenuation Coefficient")
_MEAN = Code("SCT", "373098007", "Mean")

MEASUREMENTS = (
    Measurement(
        "involvement_percent",
        "Involvement",
        PERCENT,
        Group.EXTENT,
        "The share of the lung that is opaque, indeterminate opacities included",
        lambda lung: lung.percent(*Opacity),
        headline=True,
        coded_as=Code(PRIVATE_SCHEME, "INVOLVEMENT", "Share of lung involved"),
        range_key="involvement_range_percent",
    ),
    Measurement(
        "ground_glass_percent",
        "Ground glass",
        PERCENT,
        Group.EXTENT,
        "The share of the lung that is ground glass",
        lambda lung: lung.percent(Opacity.GROUND_GLASS),
        headline=True,
        of_type=Opacity.GROUND_GLASS,
    ),
    Measurement(
        "consolidation_percent",
        "Consolidation",
        PERCENT,
        Group.EXTENT,
        "The share of the lung that is consolidated",
        lambda lung: lung.percent(Opacity.CONSOLIDATION),
        headline=True,
        of_type=Opacity.CONSOLIDATION,
    ),
    Measurement(
        "opacity_ml",
        "Opacity volume",
        ML,
        Group.EXTENT,
        "The volume of all opacities",
        lambda lung: lung.ml(*Opacity),
        headline=True,
    ),
    Measurement(
        "ground_glass_ml",
        "Ground glass volume",
        ML,
        Group.EXTENT,
        "The volume of ground glass",
        lambda lung: lung.ml(Opacity.GROUND_GLASS),
        of_type=Opacity.GROUND_GLASS,
    ),
    Measurement(
        "consolidation_ml",
        "Consolidation volume",
        ML,
        Group.EXTENT,
        "The volume of consolidation",
        lambda lung: lung.ml(Opacity.CONSOLIDATION),
        of_type=Opacity.CONSOLIDATION,
    ),
    Measurement(
        "volume_ml",
        "Volume",
        ML,
        Group.EXTENT,
        "The volume of the lung, opacities included",
        Tally.ml,
        headline=True,
        coded_as=_VOLUME,
        range_key="volume_range_ml",
    ),
    Measurement(
        "mean_hu",
        "Mean density",
        HU,
        Group.EXTENT,
        "The mean density of the lung, opacities included",
        Tally.mean_hu,
        headline=True,
        coded_as=_ATTENUATION,
        derivation=_MEAN,
    ),
    Measurement(
        "opacity_mean_hu",
        "Opacity density",
        HU,
        Group.EXTENT,
        "The mean density of all opacities",
        lambda lung: lung.mean_hu(*Opacity),
    ),
    Measurement(
        "ground_glass_mean_hu",
        "Ground glass density",
        HU,
        Group.EXTENT,
        "The mean density of the ground glass",
        lambda lung: lung.mean_hu(Opacity.GROUND_GLASS),
        of_type=Opacity.GROUND_GLASS,
    ),
    Measurement(
        "consolidation_mean_hu",
        "Consolidation density",
        HU,
        Group.EXTENT,
        "The mean density of the consolidation",
        lambda lung: lung.mean_hu(Opacity.CONSOLIDATION),
        of_type=Opacity.CONSOLIDATION,
    ),
    Measurement(
        "below_950_percent",
        "Below -950 HU",
        PERCENT,
        Group.DENSITY,
        "The share of the lung below -950 HU, an index of emphysema that depends on kernel and slice thickness",
        lambda lung: lung.percent_between(-inf, -950),
        of_emphysema=True,
        headline=True,
    ),
    Measurement(
        "perc15_hu",
        "15th percentile",
        HU,
        Group.DENSITY,
        "The 15th percentile of the lung's density, an index of emphysema that depends on kernel and slice thickness",
        lambda lung: lung.percentile_hu(15),
        of_emphysema=True,
        headline=True,
    ),
    Measurement(
        "hyperinflated_percent",
        "Below -900 HU",
        PERCENT,
        Group.DENSITY,
        "The share of the lung below -900 HU",
        lambda lung: lung.percent_between(-inf, -900),
        of_emphysema=True,
    ),
    Measurement(
        "normally_aerated_percent",
        "Normally aerated",
        PERCENT,
        Group.DENSITY,
        "The share of the lung from -900 HU to below -500 HU",
        lambda lung: lung.percent_between(-900, -500),
        of_emphysema=True,
    ),
    Measurement(
        "poorly_aerated_percent",
        "Poorly aerated",
        PERCENT,
        Group.DENSITY,
        "The share of the lung from -500 HU to below -100 HU",
        lambda lung: lung.percent_between(-500, -100),
    ),
    Measurement(
        "non_aerated_percent",
        "Non-aerated",
        PERCENT,
        Group.DENSITY,
        "The share of the lung from -100 HU up, vessels included",
        lambda lung: lung.percent_between(-100, inf),
        headline=True,
    ),
    Measurement(
        "high_opacity_percent",
        "Above -200 HU",
        PERCENT,
        Group.DENSITY,
        "High opacity: the share of the lung above -200 HU, vessels included",
        lambda lung: lung.percent_between(-199, inf),
    ),
    Measurement(
        "weight_g",
        "Lung weight",
        GRAM,
        Group.DENSITY,
        "The weight of the lung with its blood: its volume times (1 + mean HU / 1000). Contrast raises it",
        Tally.weight_g,
        headline=True,
    ),
    Measurement(
        "score",
        "Lobe score",
        OF_5,
        Group.SCORE,
        "The lobe's points in the CT severity score, 0 to 5",
        parts=LOBES,
        headline=True,
    ),
    Measurement(
        "severity_score",
        "CT severity score",
        OF_25,
        Group.SCORE,
        "The CT severity score, 0 to 25: the sum of the five lobes' points",
        parts=(Part.BOTH,),
        headline=True,
        coded_as=Code(PRIVATE_SCHEME, "CTSS", "CT severity score"),
        range_key="severity_score_range",
    ),
    Measurement(
        "effusion_ml",
        "Pleural effusion",
        ML,
        Group.PLEURA,
        "The volume of pleural effusion, which is neither lung nor opacity.",
        parts=LUNGS,
        coded_as=Code(PRIVATE_SCHEME, "EFFUSION", "Volume of pleural effusion"),
    ),
    Measurement(
        "pneumothorax_ml",
        "Pleural air",
        ML,
        Group.PLEURA,
        "The volume of air in the pleural space, which is neither lung nor emphysema",
        parts=LUNGS,
        coded_as=Code(PRIVATE_SCHEME, "PNEUMOTHORAX", "Volume of pleural air"),
    ),
)
BY_KEY = {measurement.key: measurement for measurement in MEASUREMENTS}


def in_group(group: Group) -> list[Measurement]:
    return [measurement for measurement in MEASUREMENTS if measurement.group is group]


def extent_of(tally: Tally) -> dict[str, float | None]:
    return {measurement.key: measurement.measure(tally) for measurement in in_group(Group.EXTENT)}


def density_of(tally: Tally) -> dict[str, float | None]:
    return {own.key: own.measure(tally) if tally.count() else None for own in in_group(Group.DENSITY)}
