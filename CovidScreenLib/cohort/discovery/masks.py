"""A folder of the user's masks, matched to the cases by name."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from CovidScreenLib.cohort.discovery.case import Case
from CovidScreenLib.cohort.discovery.names import folded
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.scans.file_kinds import image_stem, is_image_file
from CovidScreenLib.scans.folders import read_tree
from CovidScreenLib.storage.folder import STAGING

_ANY_MASK = "mask|seg|segmentation|labels?"
_WORDS = {"lungs": "lungs?", "opacities": "opacity|opacities|lesions?|infection", "lobes": "lobes?"}
MASK_OPTIONS = tuple(_WORDS)


class MaskFolder:
    """A case's mask is `<case>`, `<case>_mask`, `<case>_lungs` and the like, or `<case>/lungs` as in results."""

    def __init__(self, option: str, folder: Path, cases: Mapping[str, Case]) -> None:
        self.option, self.folder, self.cases = option, folder, cases
        self.namesakes: dict[str, list[Case]] = defaultdict(list)
        for case in cases.values():
            self.namesakes[folded(case.stem)].append(case)
        self.masks: dict[str, list[Path]] = defaultdict(list)
        scans = {case.scan for case in cases.values()}
        suffix = re.compile(rf"([_. -]({_WORDS[option]}))?([_. -]({_ANY_MASK}))?$")
        tree = read_tree(folder, lambda inner: "unfinished" if inner.name == STAGING else None)
        for parent, files in tree.files.items():
            for file in filter(is_image_file, files):
                stem = folded(image_stem(file))
                if file not in scans:
                    owner = folded(parent.name) if re.fullmatch(_WORDS[option], stem) else suffix.sub("", stem)
                    for key in {owner, stem}:
                        self.masks[key].append(file)

    def mask_of(self, name: str) -> Path:
        case = self.cases[name]
        masks = self.masks.get(folded(name), []) if name != case.stem else []
        if not masks:
            masks = [mask for mask in self.masks.get(folded(case.stem), []) if self._belongs(mask, case)]
        if len(masks) > 1:
            listed = ", ".join(mask.relative_to(self.folder).as_posix() for mask in masks)
            raise Refusal(f"Several {self.option} masks fit this case: {listed}. Keep one.")
        if not masks:
            raise Refusal(
                f"{self.folder} has no {self.option} mask that is this case's alone. Name it {name}_mask.nii.gz."
            )
        return masks[0]

    def _belongs(self, mask: Path, case: Case) -> bool:
        """Among cases of one name, a mask belongs to the one whose folders are most like its own."""
        others = [other for other in self.namesakes[folded(case.stem)] if other != case]
        return all(self._shared_folders(mask, case) > self._shared_folders(mask, other) for other in others)

    def _shared_folders(self, mask: Path, case: Case) -> int:
        folders = [part for part in mask.parent.relative_to(self.folder).parts if part != case.stem]
        pairs = zip(reversed(folders), reversed(case.input.parent.parts), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
