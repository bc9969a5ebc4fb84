"""Rows of a CSV or TSV file, in whatever encoding and with whatever separator."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO

from askless.core import limits
from askless.core.errors import AsklessError, warn
from askless.tables.layout import HEADER_SEARCH, Row, count_matches
from askless.tables.options import ReadOptions

_BLOCK = 2**20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*\s*', re.IGNORECASE)
_FOREIGN_WORD = re.compile(rb"[A-Za-z]*[\x80-\xff][A-Za-z\x80-\xff]*")


def delimited_rows(
    stream: IO[bytes], source: str, options: ReadOptions, expected: Sequence[str]
) -> tuple[Iterator[Row], str]:
    """Return the file's rows with their line numbers, and its separator."""
    encoding = options.encoding or _detect_encoding(stream, source)
    stream.seek(0)
    lines = _lines(stream, encoding, source)
    head = list(islice(lines, (options.header_row or 0) + HEADER_SEARCH))
    separator = options.separator
    if head:
        head[0] = head[0].lstrip("\ufeff")
        if declared := _SEPARATOR_LINE.fullmatch(head[0]):
            head[0], separator = "\n", separator or declared[1]
    above = (options.header_row or 1) - 1
    head[:above] = ["\n"] * len(head[:above])
    separator = separator or _detect_separator(head, expected)
    return _records(chain(head, lines), separator, source), separator


def _detect_encoding(stream: IO[bytes], source: str) -> str:
    start = stream.read(4096)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) / 8, 10 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", start)) > max(2, len(start) / 50):
        raise AsklessError(f"{source} is not a table that askless reads. Use CSV, TSV, Excel or Parquet.")
    # The whole file is checked, since its first accent may be on its last line.
    stream.seek(0)
    decoder, size = codecs.getincrementaldecoder("utf-8")(), 0
    while True:
        block = stream.read(_BLOCK)
        size += len(block)
        limits.UNPACKED_BYTES.check(size, source)
        try:
            decoder.decode(block, final=not block)
        except UnicodeDecodeError as error:
            return _legacy_encoding(error.object, source)
        if not block:
            return "utf-8"


def _legacy_encoding(sample: bytes, source: str) -> str:
    """Detectors often mistake a few Western accents, so those are recognised first."""
    words = set(_FOREIGN_WORD.findall(sample))
    runs = sum(bool(re.search(rb"[\x80-\xff]{3}", word)) for word in words)
    western = runs <= len(words) / 5
    encoding: str | None = None
    if western:
        in_mac_range = re.search(rb"[\x81\x8d\x8f\x90\x9d]|[a-z][\x80\x82-\x89\x8e][a-z]", sample)
        encoding = "mac-roman" if in_mac_range else "cp1252"
    else:
        from charset_normalizer import from_bytes

        lines = [line for line in sample.splitlines()[:-1] or [sample] if not line.isascii()]
        best = from_bytes(b"\n".join(lines[:500])).best()
        encoding = best.encoding if best else None
    if encoding is None:
        raise AsklessError(
            f"{source} is not UTF-8 text. Name its encoding with --encoding, or save it as UTF-8."
        )
    example = max(sorted(words), key=len, default=b"")[:40].decode(encoding, errors="replace")
    warn(f"{source} is not UTF-8, and was read as {encoding}. If {example!r} looks wrong, use --encoding.")
    return encoding


def _lines(stream: IO[bytes], encoding: str, source: str) -> Iterator[str]:
    size = 0
    try:
        with io.TextIOWrapper(stream, encoding, newline="") as text:
            while line := text.readline(limits.LINE_LENGTH.most + 1):
                size += len(line)
                limits.LINE_LENGTH.check(len(line), source)
                limits.UNPACKED_BYTES.check(size, source)
                yield line
    except UnicodeError:
        raise AsklessError(f"{source} is not {encoding} text. Name its encoding with --encoding.") from None


def _detect_separator(lines: list[str], expected: Sequence[str]) -> str:
    """Prefer the separator that shows the expected names, then the one that gives most rows one width."""

    def merit(separator: str) -> tuple[int, int]:
        try:
            rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if row]
        except csv.Error:
            return 0, 0
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths or (separator == " " and list(widths.values()) != [len(rows)]):
            return 0, 0
        return max(count_matches(rows, expected)), max(widths.values())

    # Commas also occur in numbers and names, so they lose a tie; spaces are a last resort.
    merits = {separator: merit(separator) for separator in "\t;|,"}
    best = max(merits, key=merits.__getitem__)
    if merits[best][1]:
        return best
    return " " if merit(" ")[0] >= max(count_matches([lines], expected)) and merit(" ")[1] > 1 else ","


def _records(lines: Iterable[str], separator: str, source: str) -> Iterator[Row]:
    pending: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            pending.append(line)
            yield line

    number = 1
    try:
        for cells in csv.reader(remembered(), delimiter=separator, skipinitialspace=True):
            if len(pending) > 1:  # A stray quote would swallow rows, so such a record must be flawless.
                list(csv.reader(pending, delimiter=separator, skipinitialspace=True, strict=True))
            yield Row(number, cells)
            number += len(pending)
            pending.clear()
    except csv.Error:
        raise AsklessError(
            f'{source}, row {number}: a quote (") is never closed, or a cell is longer than '
            f"{csv.field_size_limit():,} characters. Correct that row."
        ) from None
