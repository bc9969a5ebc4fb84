"""Write the WITH queries that normalize a cell's spacing, typography and case, as `askless next` does.

The engines share no function for this, and differ in what they turn to lower case beyond ASCII. So each
distinct unusual cell goes through a list of replacements, limited to the characters that matter to this
protocol.
"""

import string
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import permutations
from typing import NamedTuple

from askless.export.sql_syntax import cell_as_text, literal, literals
from askless.tables.cells import plain

USUAL_SIGNS = string.ascii_letters + string.digits + " .,;+-_<>=/()"
"""A cell of only these characters, without double spaces, needs no more than TRIM and LOWER."""
NUMBER_SIGNS = string.digits + ".e+-<>=;"
END_OF_CASED_SIGNS = 0x1F000
"""Characters from this code point on have no letter case, so they are not searched for replacements."""
HALVINGS_OF_SPACES = 8
"""How often two spaces are replaced by one. Eight times shrinks a run of up to 256 spaces to one."""
ROWS_PER_LINE = 5
BLANKS = "(SELECT signs FROM blanks)"

TABLES = """\
blanks (signs) AS (VALUES ({blanks})),
replacements (step, sign, typed, folded) AS (VALUES
{rows}
),
cells (cell) AS (
  {cells}
),
replacing (cell, step, typed, folded) AS (
  SELECT cell, 0, cell, cell FROM cells
  UNION ALL
  SELECT so_far.cell, this.step, REPLACE(so_far.typed, sign, this.typed), REPLACE(so_far.folded, sign, this.folded)
  FROM replacing AS so_far JOIN replacements AS this ON this.step = so_far.step + 1
),
respelled (cell, typed, folded) AS (
  SELECT cell, TRIM(typed), TRIM(folded) FROM replacing WHERE step = {steps}
)"""  # noqa: E501


class Replacement(NamedTuple):
    """A character, and what replaces it when case is kept (`typed`) and when case is ignored (`folded`)."""

    sign: str
    typed: str
    folded: str


def decomposed(text: str) -> str:
    """The text with each accent as a separate character (NFD), so that each can be replaced alone."""
    return unicodedata.normalize("NFD", text)


def respelled(name: str, form: str) -> str:
    """A column's text as `plain` writes it if the form is "typed", and as `fold` does if it is "folded"."""
    text = cell_as_text(name)
    usual = f"TRIM({text})" if form == "typed" else f"LOWER(TRIM({text}))"
    return f"COALESCE((SELECT {form} FROM respelled WHERE respelled.cell = {text}), {usual})"


def respelling_tables(names: Iterable[str], sought: Iterable[str]) -> str:
    """The WITH queries for the columns `names`, whose cells are compared with the texts `sought`."""
    replacements = _replacements(decomposed(" ".join([NUMBER_SIGNS, *sought]).casefold()))
    rows = [f"({step}, {', '.join(map(literal, own))})" for step, own in enumerate(replacements, 1)]
    lines = (", ".join(rows[start : start + ROWS_PER_LINE]) for start in range(0, len(rows), ROWS_PER_LINE))
    unusual = [
        f"SELECT {text} FROM cases\n  WHERE LTRIM({text}, {literal(USUAL_SIGNS)}) <> '' OR {text} LIKE '%  %'"
        for text in map(cell_as_text, names)
    ]
    return TABLES.format(
        blanks=literals([" " + "".join(own.sign for own in _all_replacements() if not own.typed.strip())]),
        rows="  " + ",\n  ".join(lines),
        cells="\n  UNION ".join(["SELECT CAST('' AS TEXT)", *unusual]),
        steps=len(rows),
    )


def _replacements(sought: str) -> list[Replacement]:
    """The replacements whose result can occur in `sought`. A cell that needs another cannot match anyway."""
    alphabet = set(sought)

    def can_occur(text: str) -> bool:
        return text in sought or (set(text) <= alphabet and unicodedata.combining(text[-1]) > 0)

    accents = sorted(filter(unicodedata.combining, alphabet))
    pairs = [first + second for first, second in permutations(accents, 2)]
    return [
        *(replacement for replacement in _all_replacements() if can_occur(replacement.folded)),
        *(Replacement(pair, pair[::-1], pair[::-1]) for pair in pairs if decomposed(pair) != pair),
        *[Replacement("  ", " ", " ")] * HALVINGS_OF_SPACES,
    ]


@cache
def _all_replacements() -> list[Replacement]:
    """Every character that normalizing changes, less the control codes that cannot stand in a query."""
    found = []
    for sign in map(chr, range(END_OF_CASED_SIGNS)):
        if sign in "\t\n\r" or unicodedata.category(sign) not in ("Cc", "Cs", "Cn"):
            typed = plain(f"0{sign}0")[1:-1]
            found.append(Replacement(sign, decomposed(typed), decomposed(typed.casefold())))
    return [own for own in found if own.folded != own.sign]
