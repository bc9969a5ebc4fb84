"""The sizes past which askless refuses a job at once, rather than run out of memory later."""

from dataclasses import dataclass

from askless.core.errors import AsklessError


@dataclass(frozen=True)
class Limit:
    """An upper limit on the size of an input, with the remedy to suggest when it is passed."""

    most: int
    unit: str
    remedy: str

    def check(self, amount: int, source: str, advice: str = "") -> None:
        """Refuse `source`, a file or column as a message would name it, if it holds too much."""
        if amount > self.most:
            raise AsklessError(
                f"{source} has more than {self.most:,} {self.unit}, the limit. {self.remedy}{advice}"
            )


ROWS = Limit(20_000_000, "rows", "Use a sample of the rows.")
COLUMNS = Limit(20_000, "columns", "Keep the columns that could be worth buying.")
CELLS = Limit(500_000_000, "cells", "Use a sample of the rows, or fewer columns.")
CLASSES = Limit(1_000, "classes", "Check the target, or merge rare classes.")
UNPACKED_BYTES = Limit(4 * 2**30, "bytes once unpacked", "Check that it is the right file, or split it.")
LINE_LENGTH = Limit(2**24, "characters in one line", "Check that it is a table.")
SHEET_CELLS = Limit(50_000_000, "cells in a sheet", "Delete far-off cells, or save it as CSV or Parquet.")


def check_shape(rows: int, columns: int, source: str) -> None:
    """Refuse a table that is too large to hold in memory."""
    ROWS.check(rows, source)
    COLUMNS.check(columns, source)
    CELLS.check(rows * columns, source)
