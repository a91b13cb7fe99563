"""`agree`: a batch's results against one or more readers, with no new analysis."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from itertools import combinations
from pathlib import Path

from CovidScreenLib.cohort.agreement import AGREEMENT
from CovidScreenLib.cohort.agreement.agreement import Agreement
from CovidScreenLib.cohort.agreement.columns import CASE, sort_columns
from CovidScreenLib.cohort.agreement.comparison import PRODUCT, Rater, RaterComparison, between
from CovidScreenLib.cohort.agreement.joining import ACCESSION_NUMBER, Join, LeftOut
from CovidScreenLib.cohort.agreement.measures import Scale
from CovidScreenLib.cohort.agreement.report import write_report
from CovidScreenLib.cohort.agreement.table import ReadingsColumn, read_readings
from CovidScreenLib.cohort.review_cases import RefusedCase, ReviewCase, batch_cases
from CovidScreenLib.core.notices import Refusal
from CovidScreenLib.export.tables import write_table
from CovidScreenLib.storage.folder import OutputFolder
from CovidScreenLib.storage.stored import ReviewState
from CovidScreenLib.storage.trails import trail_to

REPORT = "agreement.pdf"
COMPARED, DISAGREEMENTS, LEFT_OUT = "compared.csv", "disagreements.csv", "left_out.csv"
FILES = (REPORT, COMPARED, DISAGREEMENTS, LEFT_OUT, AGREEMENT)


def agree(
    results: str | Path,
    readings: str | Path,
    out: str | Path,
    *,
    columns: Mapping[str, str] | None = None,
    automatic: bool = False,
    without_rejected: bool = False,
    overwrite: bool = False,
) -> Agreement:
    """Compare the batch in `results` with the table `readings`. `columns` says what a column holds, by its heading.

    The results count with their readers' corrections and grades or, if `automatic`, as they were before any review.
    """
    told, folder = columns or {}, OutputFolder(Path(out), FILES, overwrite, [Path(readings)])
    folder.check()
    case_headings = [heading for heading, kind in told.items() if kind == CASE]
    if len(case_headings) > 1:
        raise Refusal(
            "two_case_columns", "Only one column can name the cases, not {all}.", all=" and ".join(case_headings)
        )
    cases = batch_cases(Path(results))
    cases = [_before_review(case) for case in cases] if automatic else cases
    has_accession_numbers = any(
        ACCESSION_NUMBER in (own.identity or {}) for own in cases if isinstance(own, ReviewCase)
    )
    table = read_readings(Path(readings), next(iter(case_headings), None), has_accession_numbers)
    join = Join(table, cases, without_rejected)
    found = sort_columns(table, told)
    readers = [join.reader(column, scale) for column, scale in found.readers]

    against_product = {
        own.name: RaterComparison(own, _product(join, own.scale), against_product=True) for own in readers
    }
    compared = [case for name, case in join.graded.items() if any(name in c.pairs for c in against_product.values())]
    agreement = Agreement(
        readings=table.path.name,
        automatic=automatic,
        readers=against_product,
        between_readers=[comparison for pair in combinations(readers, 2) if (comparison := between(*pair))],
        left_out=join.left_out,
        corrected=[case.name for case in compared if case.findings.edited],
        notes=[
            *table.notes,
            *dict.fromkeys(found.notes),
            *_notes_on_repeats(join, found.readers),
            *_notes_on_review(compared),
        ],
    )
    write_agreement(agreement, Path(results), folder)
    return agreement


def _before_review(case: ReviewCase | RefusedCase) -> ReviewCase | RefusedCase:
    if isinstance(case, RefusedCase):
        return case
    if case.automatic is None:
        return RefusedCase(case.name, case.input, "An earlier release kept no automatic result. Run the batch again.")
    return replace(case, findings=case.automatic)


def _product(join: Join, scale: Scale) -> Rater:
    values = {name: scale.value_in(case.findings) for name, case in join.graded.items()}
    return Rater(PRODUCT, scale, {name: value for name, value in values.items() if value is not None})


def _notes_on_repeats(join: Join, columns: list[tuple[ReadingsColumn, Scale]]) -> list[str]:
    repeated = [
        name
        for name, lines in join.lines.items()
        if any(sum(bool(column.cells[line]) for line in lines) > 1 for column, _ in columns)
    ]
    return [f"Cases on more than one line count once: {len(repeated)}, such as {repeated[0]}."] if repeated else []


def _has_readers_grade(case: ReviewCase) -> bool:
    return case.automatic is not None and case.findings.grade != case.automatic.grade


def _notes_on_review(compared: list[ReviewCase]) -> list[str]:
    notes = []
    if changed := sum(case.findings.edited or _has_readers_grade(case) for case in compared):
        notes.append(
            f"Cases that count with their corrected masks or a reader's grade: {changed}. The figures are not the "
            "model's alone. --automatic scores the results as they were before the review."
        )
    if rejected := sum(case.state is ReviewState.REJECTED for case in compared):
        notes.append(
            f"Cases that were rejected in the review: {rejected}. They count, since dropping its failures flatters a "
            "method. --without-rejected leaves them out."
        )
    return notes


def write_agreement(agreement: Agreement, results: Path, folder: OutputFolder) -> None:
    content = agreement.as_json(trail_to(results, folder.path))
    with folder.writing() as staging:
        write_report(agreement, staging / REPORT)
        _write_compared(agreement, staging / COMPARED)
        write_table(staging / DISAGREEMENTS, ["case", "reason"], content["disagreements"])
        write_table(staging / LEFT_OUT, [field.name for field in fields(LeftOut)], map(asdict, agreement.left_out))
        (staging / AGREEMENT).write_text(json.dumps(content, indent=1, allow_nan=False), encoding="utf-8")


def _write_compared(agreement: Agreement, path: Path) -> None:
    rows = [
        {
            "case": case,
            "reader": reader,
            "measure": comparison.scale.measure,
            "reading": comparison.scale.cell(read),
            "covidscreen": comparison.scale.cell(ours),
            "agrees": comparison.scale.agree(read, ours),
        }
        for reader, comparison in agreement.readers.items()
        for case, (read, ours) in comparison.pairs.items()
    ]
    write_table(path, ["case", "reader", "measure", "reading", "covidscreen", "agrees"], rows)
