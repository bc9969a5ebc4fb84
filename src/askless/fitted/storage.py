"""The model file: a zip of a versioned JSON manifest and plain arrays. It holds no code."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import askless
from askless.core import limits
from askless.core.errors import AsklessError, warn
from askless.core.evidence import Evidence
from askless.core.files import PathLike, atomic_write
from askless.core.interfaces import work_of
from askless.fitted.forms import FORMS, VERSION
from askless.fitted.migrations import MIGRATIONS, Entry
from askless.fitted.model import Model
from askless.fitted.visit_model import VisitModel
from askless.models.trees.training import PerSubset

FORMAT = "askless-model"
MANIFEST = "manifest.json"
CHEAP_STEP = 1e7
"""Loading tries out a purchase only if a step of the policy takes fewer multiply-adds than this."""


def save_model(model: Model | VisitModel, path: PathLike) -> None:
    """Write a model, replacing `path` only once the file is whole."""
    packer = _Packer()
    manifest = {"format": FORMAT, "version": VERSION, "writer": askless.__version__}
    manifest |= {"model": packer.pack(model), "objects": packer.objects}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, data: bytes | str) -> None:
            # A bare ZipInfo has a fixed date, so equal models make equal files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)

        add(MANIFEST, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(packer.arrays):
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            add(f"arrays/{number}.npy", buffer.getvalue())


class _Packer:
    """Flattens a model. What two parts share is stored once."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self._references: dict[int, dict[str, int]] = {}
        self._kinds = {form.cls: kind for kind, form in FORMS.items()}

    def pack(self, value: Any) -> Any:
        """Return a value as JSON data, in which arrays and parts are replaced by numbered references."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return [self.pack(member) for member in value]
        if isinstance(value, dict):
            return {"mapping": {key: self.pack(member) for key, member in value.items()}}
        if id(value) not in self._references:
            self._references[id(value)] = self._store(value)
        return self._references[id(value)]

    def _store(self, value: Any) -> dict[str, int]:
        if isinstance(value, np.ndarray):
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if (kind := self._kinds.get(type(value))) is None:
            raise AsklessError(
                f"The model holds your own {type(value).__name__}, and a model file stores no code. "
                "Keep this model with joblib or pickle instead."
            )
        fields = {name: self.pack(member) for name, member in FORMS[kind].fields_of(value).items()}
        self.objects.append({"kind": kind, "fields": fields})
        return {"object": len(self.objects) - 1}


def load_model(path: PathLike) -> Model:
    """Read a model for single cases, and refuse one for visits over time."""
    if isinstance(model := load_any(path), VisitModel):
        raise AsklessError(
            f"{path} is a model for visits over time. Use it with evaluate, next, serve or info."
        )
    return model


def holds_visits(path: PathLike) -> bool:
    """Whether a file is a model for visits over time. Whatever else is wrong with it is left to loading."""
    if not Path(path).is_file():
        return False
    with suppress(Exception), Path(path).open("rb") as file:
        manifest = _open(file, path)[1]
        return bool(manifest["objects"][manifest["model"]["object"]]["kind"] == "visit-model")
    return False


def load_any(path: PathLike) -> Model | VisitModel:
    """Read a model file of any format version, or say why it cannot be read."""
    try:
        with Path(path).open("rb") as file:
            archive, manifest = _open(file, path)
            with _as_damage(path):
                entries, root = _read_entries(archive, manifest)
                for older in range(manifest["version"], VERSION):
                    MIGRATIONS[older](entries)
                model = _tried_out(_build(root, {}))
    except OSError as error:
        raise AsklessError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    if isinstance(model, VisitModel):
        return model
    if manifest["version"] == 1 and model.market.warn_of_uneven_fees():
        warn(f"{path} was fitted under a lower bill, so its steps and spending have changed. Fit it again.")
    for part in islice(model.parts(PerSubset), 1):
        if part.library_version != version("scikit-learn"):
            warn(
                f"{path} trains its per-subset predictor as it is used. It was fitted with scikit-learn "
                f"{part.library_version or 'of an unrecorded version'}, and this is "
                f"{version('scikit-learn')}, so its steps and answers may differ. Evaluate it again, or fit "
                "it again."
            )
    return model


def _open(file: BinaryIO, path: PathLike) -> tuple[zipfile.ZipFile, dict[str, Any]]:
    """Return the archive and its manifest. Refuse a file that is foreign, too large or too new."""
    foreign = AsklessError(f"{path} is not an askless model. Give a file that `askless fit` or `save` wrote.")
    if file.read(2) != b"PK":
        raise foreign
    with _as_damage(path):
        archive = zipfile.ZipFile(file)
    limits.UNPACKED_BYTES.check(sum(entry.file_size for entry in archive.infolist()), str(path))
    with _as_damage(path):
        manifest: Any = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else None
        is_ours = isinstance(manifest, dict) and manifest.get("format") == FORMAT
        is_newer = is_ours and manifest["version"] > VERSION
    if not is_ours:
        raise foreign
    if is_newer:
        raise AsklessError(
            f"{path} has format version {manifest['version']}, from askless {manifest.get('writer')}, and "
            f"this askless reads up to version {VERSION}. Upgrade askless."
        )
    return archive, manifest


@contextmanager
def _as_damage(path: PathLike) -> Iterator[None]:
    """Report any exception in the block as a damaged model file."""
    try:
        yield
    except Exception as error:  # damage can surface as almost anything
        raise AsklessError(
            f"{path} is damaged or cut short ({type(error).__name__}: {str(error)[:100]}). "
            "Copy it again, or fit the model again."
        ) from error


def _read_entries(archive: zipfile.ZipFile, manifest: dict[str, Any]) -> tuple[list[Entry], Any]:
    """Return every entry, and the one that is the model."""
    entries: list[Entry] = []

    @cache
    def array(number: int) -> Any:
        return np.load(io.BytesIO(archive.read(f"arrays/{number}.npy")), allow_pickle=False)

    def unpack(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(unpack, value))
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "mapping":
            return {key: unpack(member) for key, member in content.items()}
        if tag == "object":
            return entries[content]
        return float(content) if tag == "float" else array(content)

    for stored in manifest["objects"]:
        entries.append(Entry(stored["kind"], unpack({"mapping": stored["fields"]})))
    return entries, unpack(manifest["model"])


def _build(value: Any, built: dict[Entry, Any]) -> Any:
    """Turn entries into objects, recursively. `built` ensures that a shared entry is built only once."""
    if isinstance(value, tuple):
        return tuple(_build(member, built) for member in value)
    if isinstance(value, dict):
        return {key: _build(member, built) for key, member in value.items()}
    if not isinstance(value, Entry):
        return value
    if value not in built:
        fields = {name: _build(member, built) for name, member in value.fields.items()}
        built[value] = FORMS[value.kind].build(fields)
    return built[value]


def _tried_out(model: Any) -> Model | VisitModel:
    """Take one step, so that parts that do not fit together fail here."""
    if isinstance(model, VisitModel):
        model.warm_up()
        return model
    if not isinstance(model, Model):
        raise TypeError("the manifest holds no model")
    evidence = Evidence.blank(1, len(model.schema.columns))
    # A cap of zero leaves nothing to pay for, which spares a slow policy its search.
    stepping = model if work_of(model.plan.policy) < CHEAP_STEP else replace(model, mean_cap=0.0)
    stepping.step(evidence)
    model.task.answers(model.predictor.predict(evidence))
    return model
