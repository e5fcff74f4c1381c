"""Parquet files and Excel workbooks."""

from __future__ import annotations

import csv
import datetime
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from covey_data.libraries import library, reading
from covey_export.refusal import refuse


def _is_empty(sheet: Any) -> bool:
    return all(cell is None for row in sheet.iter_rows(values_only=True) for cell in row)


def _choose_sheet(book: Any, file: str, role: str, wanted: str) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        # Some programs state a sheet's size wrongly, and the rest of it would be left out.
        sheet.reset_dimensions()
    shown = [
        name for name, sheet in sheets.items() if sheet.sheet_state == "visible" and not _is_empty(sheet)
    ]
    named = [name for name in sheets if name.strip().lower() == (wanted or role).strip().lower()]
    if named or (len(shown) == 1 and not wanted):
        return sheets[(named or shown)[0]]
    refuse(
        f"{file} has no sheet '{wanted}'; it has {', '.join(sheets)}"
        if wanted
        else f"{file} has {len(shown)} sheets with data: {', '.join(shown)}",
        f"name one, as in {role}: {{path: FILE, sheet: {next(iter(shown or sheets))}}}",
    )


def _cell_text(value: object) -> object:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").replace(" 00:00:00", "")
    return "" if value is None else value


def _sheet_rows(file: str, role: str, wanted: str) -> Iterator[list[object]]:
    openpyxl = library("openpyxl", file)
    values, formulas = (
        _choose_sheet(openpyxl.load_workbook(file, read_only=True, data_only=is_value), file, role, wanted)
        for is_value in (True, False)
    )
    rows = [list(row) for row in values.iter_rows()]
    if any(cell.value is None for row in rows for cell in row):
        # A program that writes formulas leaves them without results, which would pass for missing values.
        for row, written in zip(rows, formulas.iter_rows()):  # noqa: B905
            for cell, formula in zip(row, written):  # noqa: B905
                if cell.value is None and formula.data_type == "f" and cell.data_type == "n":
                    refuse(
                        f"{file}:{formula.row}: cell {formula.coordinate} has a formula with no saved result",
                        "open the workbook in Excel or LibreOffice, and save it again",
                    )
    width = max(map(len, rows), default=0)
    return ([*(_cell_text(cell.value) for cell in row), *[""] * (width - len(row))] for row in rows)


def _convert_workbook(file: str, role: str, sheet: str, target: Path) -> None:
    # They are about styles and extensions.
    warnings.simplefilter("ignore")
    with open(target, "w", encoding="utf-8", errors="replace", newline="") as out:
        csv.writer(out).writerows(_sheet_rows(file, role, sheet))


def _open_parquet(file: str) -> Any:
    parquet = library("pyarrow.parquet", file)
    with reading(file):
        return parquet.ParquetFile(file)


def _columns_of(table: Any) -> list[str]:
    return [name for name in table.schema_arrow.names if not name.startswith("__index_level_")]


def _convert_flat_parquet(file: str, target: Path) -> None:
    table, arrow = _open_parquet(file), library("pyarrow", file)
    options = library("pyarrow.csv", file)
    with open(target, "wb") as out:
        for number, batch in enumerate(table.iter_batches(columns=_columns_of(table))):
            columns = [
                column.cast(arrow.timestamp(column.type.unit), safe=False).cast(
                    arrow.timestamp("s"), safe=False
                )
                if arrow.types.is_timestamp(column.type)
                else column
                for column in batch.columns
            ]
            options.write_csv(
                arrow.table(columns, batch.schema.names),
                out,
                options.WriteOptions(include_header=number == 0),
            )


def _convert_nested_parquet(files: list[str], out: Path) -> None:
    from covey_data.columns import Columns

    columns = Columns(files[0], out)
    for file in files:
        table = _open_parquet(file)
        with reading(file):
            described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            for name, feature in described.get("info", {}).get("features", {}).items():
                columns.classes[name] = feature.get("names", ()) if isinstance(feature, dict) else ()
            for batch in table.iter_batches(1024, columns=_columns_of(table)):
                for row in batch.to_pylist():
                    columns.add(row)
    columns.save()


def convert_tables(files: list[str], role: str, sheet: str, out: Path) -> None:
    is_workbook = [Path(file).suffix.lower() in (".xlsx", ".xlsm") for file in files]
    if not any(is_workbook) and any(
        field.type.num_fields > 0 for field in _open_parquet(files[0]).schema_arrow
    ):
        return _convert_nested_parquet(files, out)
    for number, file in enumerate(files):
        with reading(file):
            if is_workbook[number]:
                _convert_workbook(file, role, sheet, out / f"{number}.csv")
            else:
                _convert_flat_parquet(file, out / f"{number}.csv")
