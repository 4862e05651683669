"""A sheet of an Excel or OpenDocument workbook as CSV, so that the rules for text apply to it."""

from __future__ import annotations

import csv
import io
import re
import zipfile
from datetime import timedelta
from typing import Any

from fastx8._base.lazy import pa
from fastx8.io.files import File, open_zip

# Calamine lays out every cell between a sheet's corners, filled or not.
MAX_EMPTY_CELLS = 10**7
_ADDRESS = re.compile(rb"""\br=["']([A-Za-z]+)([0-9]{1,10})["'][^<>/]{0,999}>""")


def sheet_as_text(file: File) -> pa.Buffer:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(pa.BufferReader(file.content)):
        _check_size(file)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(file.content))
        names = _wanted_sheets(file, workbook.sheet_names)
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        sheets = [sheet for sheet in sheets if sheet.start]
        # A single row or column beside a table is a note.
        sheets = [sheet for sheet in sheets if min(sheet.width, sheet.height) > 1] or sheets
        rows = sheets[0].to_python() if len(sheets) == 1 else []
    except (KeyboardInterrupt, ValueError):
        raise
    except BaseException as error:  # a Rust panic is no Exception
        raise file.error(f"it cannot be read as an Excel workbook ({error})") from None
    if len(sheets) > 1:
        raise file.error(f"it has the sheets {[sheet.name for sheet in sheets]}; pass sheet=NAME")
    # Empty lines stand for the rows above the first cell, so that lines are numbered as rows.
    text = io.StringIO(newline="")
    text.write("\n" * ((sheets[0].start or (0,))[0] if sheets else 0))
    csv.writer(text).writerows(map(_spelled, row) for row in rows)
    return pa.py_buffer(text.getvalue().encode())


def _wanted_sheets(file: File, names: list[str]) -> list[str]:
    sheet = file.options.get("sheet")
    if sheet is None:
        return names
    found = [name for name in names if name.lower() == str(sheet).lower() and sheet == str(sheet)]
    found += [name for position, name in enumerate(names) if str(position) == str(sheet)]
    if not found:
        raise file.lacks(f"found no sheet {sheet!r}; it has {names}")
    return found[:1]


def _check_size(file: File) -> None:
    archive = open_zip(file.content)
    file.check_unpacked(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if cells := _ADDRESS.findall(archive.read(name)):
            letters = max({column for column, _ in cells}, key=lambda text: (len(text), text))
            # Column letters count in base 26, from A = 1.
            width = sum((byte & 31) * 26**n for n, byte in enumerate(letters[:-8:-1]))
            height = max(map(int, {row for _, row in cells}))
            if width * height > MAX_EMPTY_CELLS + 10 * len(cells):
                corner = f"{letters.decode()}{height}"
                raise file.error(
                    f"a sheet reaches to {corner} but is nearly empty; clear stray cells"
                )


def _spelled(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell.total_seconds() if isinstance(cell, timedelta) else cell
