from typing import Any

import vtk

from CovidScreenLib.gui.scene.belongings import Node, Role, find_or_add

TITLES = {
    "involvement_percent": "Involved %",
    "ground_glass_percent": "Ground glass %",
    "consolidation_percent": "Consolidation %",
    "opacity_ml": "Opacity mL",
    "volume_ml": "Volume mL",
    "mean_hu": "Mean HU",
    "score": "Lobe score",
}


def fill_regions_table(volume: Node, findings: dict[str, Any]) -> None:
    rows = {
        f"{'Both lungs' if row['lung'] == 'total' else row['lung'].capitalize() + ' lung'}, {row['region']}": row
        for row in findings["regions"]
    }
    if findings["lobes"]:
        rows |= {f"{row['lobe'].capitalize()} lobe": row for row in findings["lobes"]["by_lobe"]}

    table = vtk.vtkTable()
    table.AddColumn(_column(vtk.vtkStringArray(), "Region", list(rows)))
    for key, title in TITLES.items():
        values = [row.get(key) for row in rows.values()]
        if any(value is not None for value in values):
            numbers = [float("nan") if value is None else round(value, 1) for value in values]
            table.AddColumn(_column(vtk.vtkDoubleArray(), title, numbers))
    node = find_or_add(volume, Role.REGIONS)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)


def _column(array: vtk.vtkAbstractArray, title: str, values: list[Any]) -> vtk.vtkAbstractArray:
    array.SetName(title)
    for value in values:
        array.InsertNextValue(value)
    return array
