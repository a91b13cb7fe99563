"""A folder of the user's masks, matched to the cases by name."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from CovidScreenLib.cohort.discovery.case import FoundCase
from CovidScreenLib.cohort.discovery.names import folded
from CovidScreenLib.cohort.discovery.survey import our_own
from CovidScreenLib.core.notices import Private, Refusal
from CovidScreenLib.scans.file_kinds import image_stem, is_image_file
from CovidScreenLib.scans.folders import read_tree

_ANY_MASK = "mask|seg|segmentation|labels?"
_WORDS = {"lungs": "lungs?", "opacities": "opacity|opacities|lesions?|infection", "lobes": "lobes?"}
MASK_OPTIONS = tuple(_WORDS)


class MaskFolder:
    """A case's mask is `<case>`, `<case>_mask`, `<case>_lungs` and the like, or `<case>/lungs` as in results."""

    def __init__(self, option: str, folder: Path, cases: Mapping[str, FoundCase]) -> None:
        self.option, self.folder, self.cases = option, folder, cases
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_case: dict[FoundCase, list[Path]] = defaultdict(list)
        self._cases_at: dict[tuple[str, ...], list[FoundCase]] = defaultdict(list)
        for case in cases.values():
            for place in _places(folded(case.stem), case.input.parent.parts):
                self._cases_at[place].append(case)
        scans = {case.scan for case in cases.values()}
        suffix = re.compile(rf"([_. -]({_WORDS[option]}))?([_. -]({_ANY_MASK}))?$")
        for parent, files in read_tree(folder, our_own).files.items():
            for file in filter(is_image_file, files):
                stem = folded(image_stem(file))
                if file not in scans:
                    owner = folded(parent.name) if re.fullmatch(_WORDS[option], stem) else suffix.sub("", stem)
                    for name in {owner, stem}:
                        self._add(file, name)

    def mask_of(self, name: str) -> Path:
        case = self.cases[name]
        masks = (name != case.stem and self._by_name.get(folded(name))) or self._by_case.get(case, [])
        if len(masks) > 1:
            listed = ", ".join(mask.relative_to(self.folder).as_posix() for mask in masks)
            sentence = "Several {option} masks fit this case{masks}. Keep one."
            raise Refusal("several_masks", sentence, option=self.option, masks=Private(f": {listed}", ""))
        if not masks:
            sentence = "{folder} has no {option} mask that is this case's alone. Name it {case}_mask.nii.gz."
            raise Refusal("no_mask", sentence, folder=self.folder, option=self.option, case=name)
        return masks[0]

    def _add(self, mask: Path, name: str) -> None:
        """Among cases of one name, a mask belongs to the one whose folders are most like its own."""
        self._by_name[name].append(mask)
        folders = [part for part in mask.parent.relative_to(self.folder).parts if folded(part) != name]
        nearest = [self._cases_at[place] for place in _places(name, folders) if place in self._cases_at]
        if nearest and len(nearest[-1]) == 1:
            self._by_case[nearest[-1][0]].append(mask)


def _places(name: str, folders: Sequence[str]) -> list[tuple[str, ...]]:
    """The name alone, and with more and more of the folders above it."""
    return [(*folders[len(folders) - depth :], name) for depth in range(len(folders) + 1)]
