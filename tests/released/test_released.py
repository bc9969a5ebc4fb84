"""What was released stays. The files beside this one were written by releases, and are never regenerated."""

import contextlib
import csv
import io
import json
import shutil
import zipfile
from importlib.metadata import version
from unittest.mock import patch

import pytest

import askless
from tests.released.models import HERE, behaviour, command
from tests.released.surface import surface

pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")


def assert_holds(recorded, found, place="top"):
    """All that was recorded is still there. Numbers may differ by the rounding of another processor."""
    if isinstance(recorded, dict):
        for key, member in recorded.items():
            assert_holds(member, found[key], f"{place}.{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), place
        for index, member in enumerate(recorded):
            assert_holds(member, found[index], f"{place}[{index}]")
    elif found != recorded:
        with contextlib.suppress(TypeError, ValueError):
            recorded, found = pytest.approx(float(recorded), rel=1e-3, abs=2e-4), float(found)
        assert found == recorded, place


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("format*/*.askless")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_stored_model_takes_its_recorded_steps(path):
    recorded, found = json.loads(path.with_suffix(".steps.json").read_text()), behaviour(path)
    if "per-subset" in path.name and not version("scikit-learn").startswith("1.9."):
        # It trains as it is used, and the steps were recorded with 1.9, which breaks ties in its own way.
        with pytest.warns(askless.AsklessWarning, match="its steps and answers may differ"):
            askless.load(path)
    else:
        assert_holds(recorded, found)


@pytest.mark.parametrize("folder", sorted(HERE.glob("format*")), ids=lambda path: path.name)
def test_the_stored_models_hold_every_kind_of_part_that_their_format_has(folder):
    kinds = set()
    for path in folder.glob("*.askless"):
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("manifest.json"))
        assert folder.name == f"format{manifest['version']}"
        kinds |= {part["kind"] for part in manifest["objects"]}
    assert kinds == set((folder / "kinds.txt").read_text().split())


def test_the_documented_surface_is_still_there():
    assert not set((HERE / "surface.txt").read_text().splitlines()) - surface()


def test_a_released_worklist_is_read_and_written_as_it_was():
    worklist = HERE / "format1" / "static.worklist.csv"
    written = command("next", HERE / "format1" / "static.askless", worklist)
    rows = list(csv.reader(written.splitlines()))
    assert [row[:-2] for row in rows] == list(csv.reader(worklist.read_text().splitlines()))
    assert rows[0][-2:] == ["askless_warning", "askless_because"]


@pytest.mark.parametrize("version", ["format2", "format3"])
def test_a_later_worklist_is_read_and_written_as_it_was(version):
    worklist = HERE / version / "static.worklist.csv"
    written = command("next", HERE / version / "static.askless", worklist)
    assert_holds(*(list(csv.DictReader(text.splitlines())) for text in (worklist.read_text(), written)))


def test_a_released_log_and_its_steps_are_monitored():
    folder = HERE / "format2"
    found = json.loads(command("monitor", folder / "static.askless", folder / "static.log.csv", "--json"))
    assert (found["n"], found["mean_cost"]) == (1, 29.5)
    assert found["drop_outs"] == [{"feature": "sex", "answered": 1, "n": 1}]


@pytest.mark.parametrize("folder", sorted(HERE.glob("format*")), ids=lambda path: path.name)
def test_a_released_log_is_appended_to_and_read_as_a_worklist(folder, tmp_path):
    model, released = folder / "static.askless", folder / "static.log.csv"
    log = shutil.copy(released, tmp_path / "log.csv")
    with patch("sys.stdin", io.StringIO("44\nfinish\n")):
        command("ask", model, "--log", log)
    before, after = released.read_text().splitlines(), log.read_text().splitlines()
    assert after[:-1] == before
    assert len(command("next", model, log).splitlines()) == len(after)
