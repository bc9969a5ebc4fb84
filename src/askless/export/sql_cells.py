"""Write the SQL that reads a cell as the same number or category that `askless next` finds in it.

The rules for variant spellings are not restated here. Each spelling is tried on Python's own reader instead.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from askless.core.errors import AsklessError
from askless.core.schema import PARTS, Column
from askless.export.conditions import Comparison
from askless.export.sql_respelling import BLANKS, decomposed, respelled, respelling_tables
from askless.export.sql_syntax import FALSE, Layers, case, cell, cell_as_text, literal, literals
from askless.tables.cells import FLAGS, LARGEST, MISSING, PLAIN, fold, plain
from askless.tables.encoding import encode_value
from askless.tables.quantities import STEP
from askless.tables.writing import guard_cell

LAYERS = ("texts", "bare", "numbers", "known")
"""The nested subqueries of working columns, from the innermost out. Each can use those before it."""
FLAG_TEXTS = ("0", "1", *FLAGS)
EXACT_DIGITS = 15
"""A longer code cannot be compared as a double."""
_SIDES = {"_=": "0", "<": f"-{STEP}", ">": f"{STEP}"}
"""By the LIKE pattern that a cell starts with, its relative step past the limit: none for <= and >=."""
_WHOLE = re.compile(r"(-?[0-9]+)(?:\.0+)?")


class _Spelling(NamedTuple):
    """All the cells that equal `key` once they are normalized to `form`. See `CellReader._form`."""

    form: str
    key: str | float


class CellReader:
    """Writes conditions on cells, and notes the working columns and the tables that they need."""

    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        self.unreadable: dict[str, None] = {}
        """The working columns that tell of a cell which should be a number and is none."""
        self._respelled: dict[str, None] = {}
        self._sought: set[str] = set()
        self._written: dict[Comparison, str] = {}

    def tables(self) -> str:
        return respelling_tables(self._respelled, self._sought)

    def is_filled(self, column: Column) -> str:
        blanks = self.layers.define("texts", "blanks", BLANKS)
        return f"LTRIM({cell_as_text(column.pair or column.name)}, {blanks}) <> ''"

    def lists(self, source: str, alias: str, names: Iterable[str], keeps_case: bool) -> str:
        """The SQL test that the column `source`, a list with semicolons, holds one of `names`."""
        text = self._text(source, alias, "typed" if keeps_case else "folded")
        tidied = f"REPLACE(REPLACE(';' || {text} || ';', '; ', ';'), ' ;', ';')"
        listed = self.layers.define("numbers", alias, tidied)
        own = dict.fromkeys(decomposed(plain(name) if keeps_case else fold(name)) for name in names)
        self._sought.update(own)
        return "(" + " OR ".join(f"REPLACE({listed}, {literal(f';{n};')}, '') <> {listed}" for n in own) + ")"

    def compare(self, test: Comparison, column: Column, alias: str) -> str:
        if test not in self._written:
            write = self._compare_category if column.levels else self._compare_number
            self._written[test] = write(test, column, alias)
        return self._written[test]

    def _compare_number(self, test: Comparison, column: Column, alias: str) -> str:
        value = self._value(column, alias)
        if test.relation in ("=", "!="):
            return f"{value} {'IN' if test.relation == '=' else 'NOT IN'} ({literals(test.values)})"
        return (
            f"{value} {test.relation} {literal(test.values[0])}" if test.relation else f"{value} IS NOT NULL"
        )

    def _compare_category(self, test: Comparison, column: Column, alias: str) -> str:
        def is_one_of(codes: Iterable[float]) -> str:
            return self._is_spelled(column, alias, (one for code in codes for one in spellings[int(code)]))

        spellings = _category_spellings(column)
        gaps = list(_gap_spellings(column))
        has_value = f"NOT {self._is_spelled(column, alias, gaps)}"
        texts = enumerate(decomposed(fold(level)) for level in column.levels or ())
        if like_gaps := [code for code, text in texts if _Spelling("folded", text) in gaps]:
            has_value = f"({has_value} OR {is_one_of(like_gaps)})"
        has_value = self.layers.define("known", f"{alias}_given", has_value)
        if not test.relation:
            return has_value
        return f"{has_value} AND {'' if test.relation == '=' else 'NOT '}{is_one_of(test.values)}"

    def _value(self, column: Column, alias: str) -> str:
        """Define the working column for a numeric feature's value, and return its name."""
        is_gap = self._is_spelled(column, alias, _gap_spellings(column))
        if column.pair:
            is_gap += f" OR {self._form(column, alias, 'part')} IN ('', '?')"
        words = [
            (self._is_spelled(column, alias, [_Spelling("folded", decomposed(fold(text)))]), literal(code))
            for text in (*dict(column.marks), *FLAGS)
            if not column.pair and (code := _code(text, column)) is not None and not math.isnan(code)
        ]
        number = self._form(column, alias, "number")
        cases = [
            (is_gap, "NULL"),
            *words,
            (f"COALESCE(ABS({number}) <= {literal(LARGEST)}, {FALSE})", number),
        ]
        is_read = " OR ".join(when for when, _ in cases)
        self.unreadable[self.layers.define("known", f"{alias}_unreadable", f"NOT ({is_read})")] = None
        return self.layers.define("known", f"{alias}_value", case(cases))

    def _is_spelled(self, column: Column, alias: str, spellings: Iterable[_Spelling]) -> str:
        """The SQL test that a cell has one of these spellings."""
        keys = defaultdict(list)
        for form, key in spellings:
            keys[form].append(key)
            self._sought.add(str(key))
        tests = []
        for form, own in keys.items():
            test = f"{self._form(column, alias, form)} IN ({literals(own)})"
            tests.append(f"COALESCE({test}, {FALSE})" if form == "number" else test)
        return f"({' OR '.join(tests) or FALSE})"

    def _form(self, column: Column, alias: str, form: str) -> str:
        """The SQL for a cell in one normal form.

        "exact" only trims it. "typed" has plain typography and no final full stop. "folded" has plain
        typography and lower case, and "bare" is that without a final full stop. "whole" drops decimals that
        are all zero, and "unpadded" drops leading zeros. "part" drops a flag, a unit and the other half of a
        pair. "number" is the value as a double.
        """
        if form == "exact":
            return f"TRIM({cell_as_text(column.name)})"
        if form == "typed":
            return f"RTRIM({self._text(column.name, alias, form)}, '. ')"
        folded = self._text(column.pair or column.name, alias, "folded")
        if form == "part":
            self._sought.add(column.unit)
            return self.layers.define("bare", f"{alias}_bare", _bare(column, folded))
        if form == "number":
            bare = folded if column.levels else self._form(column, alias, "part")
            return self.layers.define("numbers", f"{alias}_number", _number(column, bare))
        if form == "whole":
            return case([(f"RTRIM({folded}, '0') LIKE '%.'", f"RTRIM(RTRIM({folded}, '0'), '.')")], folded)
        return {"bare": f"RTRIM({folded}, '. ')", "unpadded": f"LTRIM({folded}, '0')"}.get(form, folded)

    def _text(self, source: str, alias: str, form: str) -> str:
        self._respelled[source] = None
        return self.layers.define("texts", f"{alias}_{form}", respelled(source, form))


def _bare(column: Column, text: str) -> str:
    """The text of a measurement without its flag and its unit, and of a pair only the wanted part."""
    unit = decomposed(fold(column.unit))
    # Beside a unit, a lone L could be another unit.
    endings = ["(h)", "(l)", *(f"{unit} {flag}".lstrip() for flag in ("hh", "ll", "h", "l")), unit]
    unflagged = f"RTRIM({text}, ' *!')"
    for ending in filter(None, endings):
        unflagged = f"RTRIM(REPLACE({unflagged} || ';', {literal(f'{ending};')}, ';'), '; ')"
    if not column.pair:
        return case([(f"RTRIM({text}, '0123456789') = {text}", unflagged)], text)
    trim = "RTRIM" if column.reading == PARTS[0] else "LTRIM"
    part = f"TRIM({trim}({trim}({unflagged}, '0123456789.? '), '/'))"
    return case([(f"{text} LIKE '%/%'", part)], "'?!'")


def _number(column: Column, text: str) -> str:
    """The number in a cell, or NULL. In a numeric column, a result such as <0.01 lies just past its limit."""
    if column.levels:
        return case([(_is_number(text), f"CAST({text} AS DOUBLE PRECISION)")])
    bare = f"LTRIM({text}, '<>=≤≥ ')"
    source = column.pair or column.name
    written, stored = (f"CAST({own} AS DOUBLE PRECISION)" for own in (bare, cell(source)))
    side = case([(f"{text} LIKE '{start}%'", step) for start, step in _SIDES.items()], "0")
    cases = [
        (f"NOT ({_is_number(bare)})", "NULL"),
        (
            f"{bare} <> LOWER({cell_as_text(source)})",
            f"{written} + {side} * COALESCE(NULLIF(ABS({written}), 0), 1)",
        ),
        # SQLite writes only 15 digits of a double. A single is meant as the decimal that is written for it.
        (f"ABS({stored} - {written}) * 1e14 <= ABS({written})", stored),
    ]
    return case(cases, written)


def _is_number(text: str) -> str:
    """The SQL test that a text is a number which can safely be cast.

    SQLite would cast any text to a number, and the other engines fail on a text that is not one or is huge.
    """
    unsigned = f"REPLACE(REPLACE({text}, 'e-', 'e'), 'e+', 'e')"
    return (
        f"LTRIM({text}, '0123456789.e+-') = '' AND RTRIM({text}, '0123456789') <> {text} "
        f"AND LTRIM({text}, '.+-') NOT LIKE 'e%' AND REPLACE({unsigned}, '+', '-') NOT LIKE '_%-%' "
        f"AND {text} NOT LIKE '%e%e%' AND {text} NOT LIKE '%.%.%' AND {text} NOT LIKE '%e%.%' "
        f"AND ({unsigned} NOT LIKE '%e___%' OR {unsigned} LIKE '%e0__' "
        f"OR {text} LIKE '%e-1__' OR {text} LIKE '%e-2__')"
    )


def _code(text: str, column: Column) -> float | None:
    """The value that Python's reader gives a text, or None if it refuses the text."""
    try:
        return encode_value(text, column)
    except AsklessError:
        return None


def _gap_spellings(column: Column) -> Iterator[_Spelling]:
    """The spellings that Python's reader takes for missing in a column, in lower, upper or title case."""
    for word in (*sorted(MISSING), *column.missing):
        codes = [_code(text, column) for text in (word, word.upper(), word.title())]
        if any(code is not None and math.isnan(code) for code in codes):
            number = PLAIN.number(word)
            yield _Spelling("folded", decomposed(word)) if number is None else _Spelling("number", number)


def _category_spellings(column: Column) -> dict[int, list[_Spelling]]:
    """For each category's code, the most forgiving spellings that mean it and no other."""
    levels = column.levels or ()
    others = [*FLAG_TEXTS, *(text for level in levels for text in _other_notations(level))]
    codes = {text: int(code) for text in others if (code := encode_value(text, column)) < len(levels)}
    codes |= {level: code for code, level in enumerate(levels)}
    meanings = defaultdict(set)
    for text, code in codes.items():
        for spelling, _ in (*_as_text(text), *_as_number(text)):
            meanings[spelling].add(code)
    found = defaultdict(list)
    for text, code in codes.items():
        for spellings in (_as_text(text), _as_number(text)):
            for spelling, example in spellings:
                if meanings[spelling] == {code} and encode_value(example, column) == code:
                    found[code].append(spelling)
                    if spelling.form in ("bare", "typed", "number"):  # each covers the forms after it
                        break
    return found


def _as_text(text: str) -> Iterator[tuple[_Spelling, str]]:
    """A text's spellings, the most lenient first, each with an example cell to try on Python's reader."""
    # The query does not take off the apostrophe that guards a formula, so it must look for it.
    if guard_cell(text[1:]) != text:
        yield _Spelling("bare", decomposed(fold(text)).rstrip(". ")), f"{text.swapcase()}."
        yield _Spelling("folded", decomposed(fold(text))), text.swapcase()
        yield _Spelling("typed", decomposed(plain(text)).rstrip(". ")), f"{text}."
    yield _Spelling("exact", text), text


def _as_number(text: str) -> Iterator[tuple[_Spelling, str]]:
    """The spellings of a text that is a number, each with an example cell to try on Python's reader."""
    if (number := PLAIN.number(text)) is not None:
        yield _Spelling("number", number), f"{number:.17e}"
    if text.isdecimal() and len(text) > EXACT_DIGITS:
        yield _Spelling("unpadded", text.lstrip("0")), f"0{text}"
    if whole := _WHOLE.fullmatch(text):
        yield _Spelling("whole", whole[1]), f"{whole[1]}.0000000"


def _other_notations(level: str) -> Iterator[str]:
    """Other ways that a CSV file may write a category: guarded, or with other marks in a number."""
    yield guard_cell(level)
    if found := re.fullmatch(r"(-?[0-9]+)(\.[0-9]+)?", level):
        for group, point in ((" ", "."), (" ", ","), ("'", "."), (",", "."), (".", ","), ("", ",")):
            grouped = re.sub(r"(?<=[0-9])(?=(?:[0-9]{3})+$)", group, found[1])
            yield grouped + (found[2] or "").replace(".", point)
