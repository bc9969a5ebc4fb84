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
