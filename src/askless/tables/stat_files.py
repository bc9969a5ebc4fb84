"""Read SPSS, Stata and SAS files with their labels. Values that a file declares missing are read as such."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from askless.core import limits
from askless.core.errors import AsklessError, option
from askless.tables.table import Table, from_frame

READERS = {
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}


MOST_CODES = 100
"""For a declared range of missing codes, the whole numbers this close to either end become markers.

Codes in the range that occur in the file or have a label become markers too.
"""


def read(path: Path, encoding: str | None) -> Table:
    try:
        import pyreadstat
    except ImportError:
        raise AsklessError(f'Reading {path} needs pyreadstat. Run: pip install "askless[stats]"') from None
    reader = getattr(pyreadstat, f"read_{READERS[path.suffix.lower()]}")
    options: dict[str, Any] = {"output_format": "dict"} | ({"encoding": encoding} if encoding else {})
    # SAS keeps value labels in a catalogue beside the data.
    beside = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    catalogue = next(filter(Path.exists, beside), None) if path.suffix.lower() == ".sas7bdat" else None
    try:
        declared = {"user_missing": True} if reader is pyreadstat.read_sav else {}
        metadata = reader(str(path), metadataonly=True, **declared, **options)[1]
        ranges = metadata.missing_ranges
        limits.check_shape(metadata.number_rows or 0, metadata.number_columns, str(path))
        columns, metadata = reader(str(path), **options)
        with_codes = reader(str(path), **declared, **options)[0] if ranges else {}
        label_sets = pyreadstat.read_sas7bcat(str(catalogue), **options)[1].value_labels if catalogue else {}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise AsklessError(f"Cannot read {path}: {error}. Save it again, or as CSV.") from error
    except UnicodeError:
        raise AsklessError(
            f"The text in {path} is not {encoding or 'UTF-8'}. Name its encoding with {option('encoding')}, "
            "such as latin1."
        ) from None
    table = from_frame(columns, str(path))
    label_sets = metadata.value_labels | label_sets
    labels = {
        name: {
            float(code): text for code, text in label_sets.get(own, {}).items() if not isinstance(code, str)
        }
        for name, own in metadata.variable_to_label.items()
    }
    # Each declared code, and its label, becomes a marker of missing such as "age=999".
    markers = []
    for name, spans in ranges.items():
        own = labels.get(name, {})
        for low, high in ((span["lo"], span["hi"]) for span in spans if not isinstance(span["lo"], str)):
            ends = [end for end in (low, high) if math.isfinite(end)]
            whole = (float(round(end) + step) for end in ends for step in range(-MOST_CODES, MOST_CODES + 1))
            codes = {*ends, *whole, *own, *(code for code in with_codes[name] if code is not None)}
            for code in (code for code in codes if low <= code <= high):
                markers += [f"{name}={text}" for text in (code, own.pop(code, "")) if text != ""]
    wording = {name: text for name, text in metadata.column_names_to_labels.items() if text}
    rows = table.row_numbers + 1
    return replace(table, row_numbers=rows, wording=wording, labels=labels, missing=tuple(markers))
