"""Every measurement of every lung, lobe and region, as a table node."""

import vtk

from CovidScreenLib.analysis.findings import Findings
from CovidScreenLib.analysis.measurements import MEASUREMENTS, Part, parts_of
from CovidScreenLib.gui.scene.belongings import Node, Role, find_or_add

Cells = list[float | None]


def fill_regions_table(volume: Node, findings: Findings) -> None:
    rows: dict[str, Cells] = {}
    for part in parts_of(findings):
        rows[part.label if part.lobe else f"{part.label}, whole"] = [
            each.value(findings, part) for each in MEASUREMENTS
        ]
    for region in findings.regions:
        name, figures = f"{Part(region['lung']).label}, {region['region']}", dict(region)
        rows.setdefault(name, [figures.get(each.key) for each in MEASUREMENTS])

    table = vtk.vtkTable()
    table.AddColumn(_column(vtk.vtkStringArray(), volume.GetName(), list(rows)))
    for measurement, cells in zip(MEASUREMENTS, zip(*rows.values(), strict=True), strict=True):
        if None not in cells:
            table.AddColumn(_column(vtk.vtkDoubleArray(), measurement.title, [round(cell, 1) for cell in cells]))
        elif set(cells) != {None}:  # A column of numbers can leave no cell empty.
            texts = ["" if cell is None else f"{round(cell, 1):g}" for cell in cells]
            table.AddColumn(_column(vtk.vtkStringArray(), measurement.title, texts))
    node = find_or_add(volume, Role.REGIONS)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)


def _column(array: vtk.vtkAbstractArray, title: str, values: list[float] | list[str]) -> vtk.vtkAbstractArray:
    array.SetName(title)
    for value in values:
        array.InsertNextValue(value)
    return array
