"""What a user can say about a file when askless cannot tell."""

import codecs
from dataclasses import dataclass

from askless.core.errors import AsklessError, option

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " ", "pipe": "|"}
_DECIMAL_NAMES = {".": ".", ",": ",", "point": ".", "dot": ".", "comma": ","}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is detected. Rows and sheets count from 1."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()
    """More spellings of a missing value: "-999", or "glucose=0" for one column."""

    def __post_init__(self) -> None:
        markers = (self.missing,) if isinstance(self.missing, str) else tuple(map(str, self.missing))
        object.__setattr__(self, "missing", markers)
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or separator in '"\r\n\0':
                raise AsklessError(
                    f"{option('separator')} is {self.separator!r}; use one character, or 'tab'."
                )
            object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            if self.decimal.lower() not in _DECIMAL_NAMES:
                raise AsklessError(f"{option('decimal')} is {self.decimal!r}; use '.' or ','.")
            object.__setattr__(self, "decimal", _DECIMAL_NAMES[self.decimal.lower()])
        if self.header_row is not None and self.header_row < 1:
            raise AsklessError(f"{option('header_row')} is {self.header_row}; rows are counted from 1.")
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError):
                raise AsklessError(
                    f"{option('encoding')} is {self.encoding!r}; use a name like utf-8 or cp1252."
                ) from None

    def for_prices(self) -> "ReadOptions":
        """The options that also apply to a price list or a table of error costs, which has its own layout."""
        return ReadOptions(decimal=self.decimal, encoding=self.encoding)


DETECT = ReadOptions()
