"""Decide when two spellings are the same name, and which headers stand for which field.

Names are compared in normal forms, each more lenient than the last: `fold_name`, `fold`, then `name_key` or
`name_words`.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

from askless.tables.cells import fold

Form: TypeAlias = Callable[[str], Hashable]
"""A function that normalizes a text. Two texts match if their results are equal and not None or NaN."""
Headers: TypeAlias = Mapping[str, Sequence[str]]
"""The spellings of each field of a table, as `name_words` writes them."""

HEADER_REMARK = r"[(\[].*|\b(usd|cad|eur|gbp)$"
"""The part of a header to ignore: a remark in brackets, as in "Price ($)", or a final currency code."""
FEATURE_HEADERS = ("feature", "item", "column", "variable", "name", "features", "feature name", "test")


class Lookup:
    """Finds a text among known ones, under the strictest of `forms` that gives a match."""

    def __init__(self, known: Iterable[object], forms: Sequence[Form]) -> None:
        self._known = list(map(str, known))
        self._forms = forms
        self._indexes: dict[Form, dict[Hashable, list[int]]] = {}

    def matches(self, text: object) -> list[int]:
        """The positions of all known texts that match, under the first form that gives any match."""
        for form in self._forms:
            key = form(str(text))
            if key is not None and key == key and key in self._index(form):
                return self._index(form)[key]
        return []

    def find(self, text: object) -> int | None:
        """The position of the match, if there is just one."""
        matches = self.matches(text)
        return matches[0] if len(matches) == 1 else None

    def _index(self, form: Form) -> dict[Hashable, list[int]]:
        if form not in self._indexes:
            index: dict[Hashable, list[int]] = {}
            for position, text in enumerate(self._known):
                index.setdefault(form(text), []).append(position)
            self._indexes[form] = index
        return self._indexes[form]


def name_key(name: str) -> str:
    """How column names are compared: "Blood Pressure" is "blood_pressure", but Q1_1 is not Q11."""
    spaced = re.sub(r"(?<=\w)[-.](?=\w)", " ", fold(name.replace("_", " ")))
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


COLUMN_FORMS = (str, fold, name_key)


def name_words(name: str, ignoring: str = "") -> str:
    """The words of a name, less what matches the pattern `ignoring`: "patientID" is "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)
    wanted = re.sub(ignoring, "", fold(spaced))
    return " ".join(re.findall(r"[^\W_]+", wanted))


def spellings(headers: Headers) -> list[str]:
    return [spelling for words in headers.values() for spelling in words]


def find_fields(names: Sequence[str], headers: Headers) -> dict[str, dict[str, str]]:
    """Map each field that is present to its columns and their words: {"cost": {"Price ($)": "price"}}."""
    words = {name: name_words(name, HEADER_REMARK) for name in names}
    fields = {}
    for field, known in headers.items():
        if columns := {name: words[name] for name in names if words[name] in known}:
            fields[field] = columns
    return fields
