"""Writing a file so that it is either whole or not there, and never over what someone else has saved."""

import hashlib
import io
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from askless.core.errors import AsklessError

if sys.platform != "win32":
    import fcntl

PathLike: TypeAlias = str | os.PathLike[str]

_STOP_SIGNALS = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")]
_drafts: set[Path] = set()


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


class Snapshot:
    """A file as it is before it is read, to tell later whether it was changed meanwhile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = self._look()

    def _look(self) -> tuple[object, ...]:
        """Return the file's hash, inode, size and modification time, or () if it cannot be read.

        The hash is needed because file times can be coarse. The rest is read last, so that it also shows a
        change made during the hashing.
        """
        try:
            with self.path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
                facts = self.path.stat()
        except OSError:
            return ()
        return digest, facts.st_ino, facts.st_size, facts.st_mtime_ns

    def replace(self, target: Path, draft: Path) -> None:
        """Rename `draft` to `target`, unless the snapshot's file has changed or is being written to."""
        self._check_unchanged()
        if target != self.path.resolve() or sys.platform != "linux":  # Windows refuses by itself
            draft.replace(target)
            return
        original = draft.with_suffix(".old")
        with target.open("rb") as file, _removed_afterwards(original):
            is_leased = self._keep_writers_waiting(file)
            self._check_unchanged()
            with suppress(OSError):
                original.hardlink_to(target)
            draft.replace(target)
            if is_leased and fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_RDLCK and original.exists():
                original.replace(target)  # a program is waiting to write to it
                raise self._refusal("is open for writing in another program")

    def overwrite(self, target: Path, draft: Path) -> None:
        """Copy `draft` into `target` in place, unless the snapshot's file has changed.

        This serves a file of another owner, whose ownership a rename would lose.
        """
        self._check_unchanged()
        content = draft.read_bytes()
        with target.open("r+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            try:  # the new part goes first, as only that can find the disk full
                write_all(file, content[size:])
            except OSError:
                file.truncate(size)
                raise
            file.seek(0)
            write_all(file, content[:size])
            file.truncate(len(content))
            os.fsync(file.fileno())

    def _keep_writers_waiting(self, file: BinaryIO) -> bool:
        """Take a Linux read lease, which makes writers wait. Return False if no lease can be had."""
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease would else end the process
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            raise self._refusal("is open for writing in another program") from None
        except OSError:
            return False
        return True

    def _check_unchanged(self) -> None:
        if self._look() != self._state:
            raise self._refusal("was changed while askless worked on it")

    def _refusal(self, cause: str) -> AsklessError:
        return AsklessError(
            f"{self.path} {cause}, so nothing was written. Run again once nothing else writes to it."
        )


def taking_turns(path: Path) -> AbstractContextManager[object]:
    """Keep other askless processes, of any user, from changing a file."""
    from filelock import FileLock

    return FileLock(path.resolve().with_name(f".{path.name}.lock"), mode=0o666)


@contextmanager
def atomic_write(path: PathLike, source: Snapshot | None = None) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends well and its `source` is unchanged."""
    check_writable(path)
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or device must not be replaced
            with Path(path).open("wb") as stream:
                yield stream
        else:
            with _replacing(Path(path).resolve(), source) as file:
                yield file
    except OSError as error:
        raise AsklessError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_all(file: io.FileIO, content: bytes) -> None:
    """Write all of `content`, since an unbuffered file may accept only a part per call."""
    while content:
        content = content[file.write(content) :]


def sync_folder(folder: Path) -> None:
    """Put a folder's list of files on the disk, so that a new or renamed file survives a power cut."""
    with suppress(OSError):  # Windows and some network drives cannot, and the file itself is whole
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _replacing(target: Path, source: Snapshot | None) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `target`, which takes its place if the block succeeds."""
    draft = target.with_name(f".askless-{secrets.token_hex(6)}.part")
    with _removed_afterwards(draft):
        with draft.open("xb") as file:
            is_alike = not target.exists() or _make_alike(draft, target)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if source is None:
            draft.replace(target)
        else:
            with taking_turns(target):
                if is_alike:
                    source.replace(target, draft)
                else:
                    source.overwrite(target, draft)
    sync_folder(target.parent)


def _make_alike(draft: Path, target: Path) -> bool:
    """Give the draft the rights, the group and the owner of the file. Say whether all that was allowed."""
    facts = target.stat()
    draft.chmod(facts.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(draft, -1, facts.st_gid)
            os.chown(draft, facts.st_uid, -1)
    return (draft.stat().st_uid, draft.stat().st_gid) == (facts.st_uid, facts.st_gid)


@contextmanager
def _removed_afterwards(draft: Path) -> Iterator[None]:
    """Delete `draft` when the block ends, even if a signal stops the process.

    A signal such as SIGTERM skips `finally`, so it is caught here, unless the application handles it.
    """
    caught = []
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        caught = [stop for stop in _STOP_SIGNALS if signal.getsignal(stop) is signal.SIG_DFL]
    _drafts.add(draft)
    try:
        for stop in caught:
            signal.signal(stop, _remove_drafts_and_stop)
        yield
    finally:
        draft.unlink(missing_ok=True)
        _drafts.remove(draft)
        for stop in caught:
            signal.signal(stop, signal.SIG_DFL)


def _remove_drafts_and_stop(stop: int, _frame: object) -> None:
    for draft in list(_drafts):
        with suppress(OSError):
            draft.unlink()
    signal.signal(stop, signal.SIG_DFL)
    signal.raise_signal(stop)
    os._exit(128 + stop)  # a container's first process outlives the signal
