"""Writing over a result that a reader has approved, where the reader or the same masks take its place."""

from dataclasses import dataclass
from pathlib import Path

from CovidScreenLib import api
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.export.mask_files import LOBES, LUNGS, OPACITIES
from CovidScreenLib.storage.folder import Claim
from CovidScreenLib.storage.results import DICOM_OBJECTS, REPORT, RESULT, ResultFolder, write_result


@dataclass
class _ReviewedFolder(ResultFolder):
    """An earlier correction may be replaced. The user's own files still may not."""

    def claims(self) -> dict[str, Claim]:
        return {name: claim for name, claim in super().claims().items() if claim is not Claim.CORRECTED}

    def require_consent(self) -> dict[str, Claim]:
        if claims := self.claims():
            raise Refusal(f"{self.in_words(claims)} Saving would replace that: move it away first.")
        return super().require_consent()


def rewrite(folder: Path, result: api.Result, outputs: dict[str, bool]) -> None:
    """The caller holds the folder's lock."""
    destination = _ReviewedFolder(folder, inputs=result.scan.source.dicom_files)
    destination.require_consent()
    with destination.staged() as staging:
        write_result(result, staging, **outputs)


def outputs_in(folder: Path) -> dict[str, bool]:
    """For a result of no batch. Whether its report names the patient is not recorded, so the new one does not."""
    dicom = any((folder / name).is_file() for name in DICOM_OBJECTS)
    return {"report": (folder / REPORT).is_file(), "dicom": dicom, "identify": False}


def require_our_masks(folder: Path) -> None:
    claims = ResultFolder(folder).claims()
    for name in (LUNGS, OPACITIES, LOBES):
        if name in claims:
            raise Refusal(
                f"{folder / name} was changed, and is not the mask that {RESULT} measures. Move that folder away, "
                "have the case analysed again, and give the changed file as a correction."
            )
