"""Writing a file so that it is either whole or not there."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from askless.core.errors import AsklessError

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike, sparing: Iterable[PathLike | None] = ()) -> None:
    """Refuse an output path now, rather than after the work. It must be none of the inputs in `sparing`."""
    target = Path(path)
    if any(other and Path(other).resolve() == target.resolve() for other in sparing):
        raise AsklessError(f"Writing {target} would overwrite an input. Choose another name.")
    if target.is_dir():
        raise AsklessError(f"Cannot write {target}: it is a folder. Give a file name.")
    if not target.parent.is_dir():
        raise AsklessError(f"Cannot write {target}: the folder {target.parent} does not exist. Create it.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise AsklessError(f"Cannot write {target}: permission denied. Choose another place.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends well."""
    check_writable(path)
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or device must not be replaced
            with Path(path).open("wb") as stream:
                yield stream
        else:
            with _replacing(Path(path).resolve()) as file:
                yield file
    except OSError as error:
        raise AsklessError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".askless-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
