import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from askless import AsklessError
from askless.core.files import atomic_write, check_writable


def test_an_interrupted_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    (path := tmp_path / "model").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [(entry.name, entry.read_bytes()) for entry in tmp_path.iterdir()] == [("model", b"old")]


def test_a_write_keeps_the_permissions_and_follows_a_link(tmp_path):
    (path := tmp_path / "model").touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o600)


@pytest.mark.parametrize(
    ("name", "message"), [("", "is a folder"), ("no/model", "does not exist"), ("in", "an input")]
)
def test_bad_output_paths_are_refused_early(tmp_path, name, message):
    with pytest.raises(AsklessError, match=message):
        check_writable(tmp_path / name, sparing=[None, tmp_path / "in"])


WRITER = """
import signal, sys
from askless.core.files import atomic_write
with atomic_write(sys.argv[1]), atomic_write(sys.argv[1] + "2") as file:
    file.write(b"half")
    signal.raise_signal(int(sys.argv[2]))
"""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_stops_the_process_and_leaves_no_draft(tmp_path, name):
    (path := tmp_path / "model").write_bytes(b"old")
    stop = signal.Signals[name]
    ended = subprocess.run(
        [sys.executable, "-c", WRITER, path, str(stop.value)],
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    )
    assert ended.returncode == -stop
    assert [(entry.name, entry.read_bytes()) for entry in tmp_path.iterdir()] == [("model", b"old")]


@pytest.mark.parametrize("handler", [signal.SIG_DFL, signal.SIG_IGN, print])
def test_a_write_leaves_the_applications_handler_in_place(tmp_path, handler):
    before = signal.signal(signal.SIGTERM, handler)
    with atomic_write(tmp_path / "model"):
        during = signal.getsignal(signal.SIGTERM)
    assert signal.signal(signal.SIGTERM, before) is handler
    assert (during is handler) == (handler is not signal.SIG_DFL)


def test_another_thread_can_write(tmp_path):
    def write():
        with atomic_write(tmp_path / "model") as file:
            file.write(b"new")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write).result()
    assert (tmp_path / "model").read_bytes() == b"new"


@pytest.mark.skipif(os.name != "posix", reason="only there can a folder be synced")
def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    path, synced = tmp_path / "model", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, path.exists())))
    with atomic_write(path):
        pass
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
