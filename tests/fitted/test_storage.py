import contextlib
import dataclasses
import json
import pickle
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import sklearn
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import askless
from askless import AcquisitionClassifier, AcquisitionRegressor, AsklessError
from askless.core import limits
from askless.core.evidence import Evidence
from askless.fitted.forms import FORMS, VERSION
from tests.clinic import clinic, diagnosis
from tests.policies.test_aaco import Parity
from tests.released.models import HERE as FIXTURES
from tests.released.models import command

CURRENT = FIXTURES / f"format{VERSION}"
pytestmark = pytest.mark.filterwarnings("ignore::askless.AsklessWarning")


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(path, contents):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize(
    "path",
    [p for p in sorted(FIXTURES.glob("format1/*.askless")) if p.with_suffix(".json").exists()],
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_files_of_every_format_version_take_the_steps_they_took(path):
    expected, estimator = json.loads(path.with_suffix(".json").read_text()), askless.load(path)
    trace, beliefs = estimator._model.replay(Evidence.reveal(estimator._rows(clinic(8, seed=1)[0])))
    assert trace.requests.tolist() == expected["requests"]
    np.testing.assert_allclose(beliefs, expected["beliefs"], atol=1e-4)


def test_the_fixtures_hold_every_kind_of_part():
    manifests = [json.loads(entries(path)["manifest.json"]) for path in CURRENT.glob("*.askless")]
    assert {entry["kind"] for manifest in manifests for entry in manifest["objects"]} == set(FORMS)


def test_only_neighbours_and_per_subset_models_hold_training_rows():
    holders = {
        path.stem for path in CURRENT.glob("*.askless") if "holds training rows" in command("info", path)
    }
    assert holders == {"aaco", "aaco-paper", "aaco-weighted", "per-subset", "per-subset-classes"}


def test_foreign_truncated_and_newer_files_are_refused(tmp_path):
    whole, contents = (CURRENT / "static.askless").read_bytes(), entries(CURRENT / "static.askless")
    newer = json.dumps(json.loads(contents["manifest.json"]) | {"version": VERSION + 1})
    refusals = {
        b"": "not an askless model",
        pickle.dumps([1]): "not an askless model",
        rewritten(tmp_path / "zip", {"a.txt": "b"}).read_bytes(): "not an askless model",
        whole[: len(whole) // 2]: "damaged or cut short",
        rewritten(tmp_path / "zip", contents | {"manifest.json": newer}).read_bytes(): "Upgrade askless",
    }
    for data, message in refusals.items():
        (tmp_path / "model").write_bytes(data)
        with pytest.raises(AsklessError, match=message):
            askless.load(tmp_path / "model")
    with pytest.raises(AsklessError, match="No such file"):
        askless.load(tmp_path / "absent")


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(1000, "bytes once unpacked", ""))
    with pytest.raises(AsklessError, match=r"^\S+ has more than 1,000 bytes once unpacked"):
        askless.load(CURRENT / "static.askless")


JUNK = st.sampled_from(
    [None, -1, 0, 10**9, 0.5, "x", [], [[]], {}, {"array": 0}, {"array": 3}, {"object": 0}, {"float": "nan"}]
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    version=st.integers(1, VERSION),
    name=st.sampled_from(["static", "information", "planner"]),
    data=st.data(),
)
def test_a_damaged_file_gives_a_model_or_our_own_error(tmp_path, version, name, data):
    source, path = FIXTURES / f"format{version}" / f"{name}.askless", tmp_path / "model"
    if data.draw(st.booleans()):
        damaged = bytearray(source.read_bytes())
        damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
        path.write_bytes(damaged)
    else:
        contents = entries(source)
        manifest = json.loads(contents["manifest.json"])
        fields = data.draw(st.sampled_from([e["fields"] for e in manifest["objects"] if e["fields"]]))
        fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JUNK)
        rewritten(path, contents | {"manifest.json": json.dumps(manifest)})
    with contextlib.suppress(AsklessError):
        assert askless.load(path).next({}).action in ("ask", "stop")


def test_a_users_own_code_is_not_saved(tmp_path):
    X = np.random.default_rng(0).choice([-1.0, 1.0], size=(60, 70))
    model = AcquisitionClassifier("random", predictor=Parity(), effort=0.01).fit(X, X[:, 0] > 0)
    with pytest.raises(AsklessError, match="your own Parity"):
        model.save(tmp_path / "model")
    assert not list(Path(tmp_path).iterdir())


def test_labels_come_back_as_they_were_given(tmp_path):
    X, risk = clinic(80)
    for y in (risk > 0, (risk > 0) * 7, diagnosis(risk)):
        AcquisitionClassifier("static", predictor="circuit", effort=0.01).fit(X, y).save(tmp_path / "model")
        classes = askless.load(tmp_path / "model").classes_
        assert (classes.tolist(), classes.dtype.kind) == (np.unique(y).tolist(), y.dtype.kind)


@pytest.mark.parametrize("kind", FORMS)
def test_a_form_stores_all_that_its_class_holds(kind):
    """Or a new or renamed attribute would quietly be lost."""
    unstored = {field.name for field in dataclasses.fields(FORMS[kind].cls)} ^ set(
        FORMS[kind].attributes.values()
    )
    assert unstored == {"sampling": {"groups", "times"}, "sample": {"volunteered", "unavailable"}}.get(
        kind, set()
    )


def test_the_manual_gives_every_field_of_every_form():
    manual = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text()
    documented = {}
    for kinds, fields in re.findall(
        r"^\| (`[a-z`, -]+`) \| (.*) \|$", manual.split("## Parts")[1], re.MULTILINE
    ):
        documented |= {kind: set(re.findall(r"`(\w+)`", fields)) for kind in re.findall(r"`(.+?)`", kinds)}
    assert documented == {kind: set(form.attributes) for kind, form in FORMS.items()}


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format1/*.askless")), ids=lambda path: path.stem)
def test_a_migrated_model_is_saved_in_the_current_format_and_stays_the_same(path, tmp_path):
    askless.load(path).save(first := tmp_path / "first")
    manifest = json.loads(entries(first)["manifest.json"])
    assert (manifest["version"], manifest["writer"]) == (VERSION, askless.__version__)
    askless.load(first).save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == first.read_bytes()
    assert askless.load(first).next({"age": 50, "ldl": 1}) == askless.load(path).next({"age": 50, "ldl": 1})


def test_steps_follow_the_constants_in_the_file(tmp_path):
    contents = entries(CURRENT / "information.askless")
    manifest = json.loads(contents["manifest.json"])
    next(entry for entry in manifest["objects"] if entry["kind"] == "circuit-gains")["fields"][
        "negligible_gain"
    ] = 9.0
    edited = askless.load(rewritten(tmp_path / "model", contents | {"manifest.json": json.dumps(manifest)}))
    assert (
        askless.load(CURRENT / "information.askless").adjust(cost_weight=0).next({"age": 50}).action == "ask"
    )
    assert edited.adjust(cost_weight=0).next({"age": 50}).action == "stop"


def test_a_model_that_trains_on_use_warns_under_another_scikit_learn(tmp_path, monkeypatch):
    AcquisitionRegressor("static", predictor="per-subset", effort=0.01, max_cost=1).fit(*clinic(30)).save(
        tmp_path / "m"
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        askless.load(tmp_path / "m")
    with pytest.warns(askless.AsklessWarning, match="scikit-learn of an unrecorded version"):
        askless.load(FIXTURES / "format1" / "per-subset.askless")
    monkeypatch.setattr("askless.fitted.storage.version", lambda _: "9.9")
    with pytest.warns(askless.AsklessWarning, match=f"scikit-learn {sklearn.__version__}, and this is 9.9"):
        askless.load(tmp_path / "m")


def test_a_format_1_model_whose_bill_has_changed_says_so(tmp_path):
    contents = entries(FIXTURES / "format1" / "static.askless")
    uneven = contents["manifest.json"].replace(b'"cost_in_group": 2.0', b'"cost_in_group": 1.0')
    with pytest.warns(askless.AsklessWarning, match="fitted under a lower bill"):
        askless.load(rewritten(tmp_path / "model", contents | {"manifest.json": uneven}))
