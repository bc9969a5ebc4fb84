"""SPSS, Stata and SAS files, with their labels. What they declare missing is missing."""

import math
from dataclasses import replace
from pathlib import Path

from askless.core import limits
from askless.core.errors import AsklessError
from askless.tables.table import Table, from_frame

READERS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


def read(path: Path) -> Table:
    try:
        import pyreadstat
    except ImportError:
        raise AsklessError(f'Reading {path} needs pyreadstat. Run: pip install "askless[stats]"') from None
    reader, options = getattr(pyreadstat, f"read_{READERS[path.suffix.lower()]}"), {"output_format": "dict"}
    # SAS keeps value labels in a catalogue beside the data.
    beside = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    catalogue = next(filter(Path.exists, beside), None) if path.suffix.lower() == ".sas7bdat" else None
    try:
        declared = {"user_missing": True} if reader is pyreadstat.read_sav else {}
        facts = reader(str(path), metadataonly=True, **declared, **options)[1]
        ranges = facts.missing_ranges
        limits.check_shape(facts.number_rows or 0, facts.number_columns, str(path))
        columns, facts = reader(str(path), **options)
        sets = pyreadstat.read_sas7bcat(str(catalogue), **options)[1].value_labels if catalogue else {}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise AsklessError(f"Cannot read {path}: {error}. Save it again, or as CSV.") from error
    table, sets = from_frame(columns, str(path)), facts.value_labels | sets
    labels = {
        name: {float(code): text for code, text in sets.get(own, {}).items() if not isinstance(code, str)}
        for name, own in facts.variable_to_label.items()
    }
    markers = []
    for name, spans in ranges.items():
        own = labels.get(name, {})
        for low, high in ((span["lo"], span["hi"]) for span in spans if not isinstance(span["lo"], str)):
            for code in {low, high, *(code for code in own if low <= code <= high)} - {math.inf, -math.inf}:
                markers += [f"{name}={text}" for text in (code, own.pop(code, "")) if text != ""]
    wording = {name: text for name, text in facts.column_names_to_labels.items() if text}
    rows = table.row_numbers + 1
    return replace(table, row_numbers=rows, wording=wording, labels=labels, missing=tuple(markers))
