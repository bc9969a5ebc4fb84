"""The evidence of one live case, from its answers by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.schema import Schema
from askless.tables.encoding import encode_value


def evidence_from(answers: Mapping[str, Any], schema: Schema) -> Evidence:
    """A column that is absent has not been asked. One that is None, NaN or empty is unavailable."""
    if not hasattr(answers, "items"):
        raise AsklessError(
            f"The answers are a {type(answers).__name__}; use a mapping of column names to values."
        )
    row, asked = np.full((1, len(schema.columns)), np.nan), np.zeros((1, len(schema.columns)), dtype=bool)
    for name, value in answers.items():
        column = schema.find(str(name), "An answer")
        if column is None:
            continue
        if asked[0, column]:
            raise AsklessError(f"There are two answers for {schema.names[column]!r}; keep one.")
        row[0, column], asked[0, column] = encode_value(value, schema.columns[column]), True
    return Evidence.reveal(row, asked)
