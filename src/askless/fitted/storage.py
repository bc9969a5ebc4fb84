"""The model file: a zip of a versioned JSON manifest and plain arrays. It holds no code."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from askless.core import limits
from askless.core.errors import AsklessError
from askless.core.evidence import Evidence
from askless.core.files import PathLike, atomic_write
from askless.core.protocols import work_of
from askless.fitted.conformance import check_fields
from askless.fitted.kinds import KINDS
from askless.fitted.model import Model

FORMAT = "askless-model"
VERSION = 1
MANIFEST = "manifest.json"
_KIND_OF = {place: kind for kind, place in KINDS.items()}


def save_model(model: Model, path: PathLike) -> None:
    """Write a model, replacing `path` only once the file is whole."""
    packer = _Packer()
    root = packer.pack(model)
    manifest = {"format": FORMAT, "version": VERSION, "model": root, "objects": packer.objects}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, data: bytes | str) -> None:
            # A bare ZipInfo has a fixed date, so equal models make equal files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)

        add(MANIFEST, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(packer.arrays):
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            add(f"arrays/{number}.npy", buffer.getvalue())


def holds_training_rows(model: Model) -> bool:
    """Whether the model, and so its file, contains rows of the training table."""
    packer = _Packer(strict=False)
    packer.pack(model)
    return any(entry["kind"] == "sample" for entry in packer.objects)


class _Packer:
    """Flattens a model. What two parts share is stored once."""

    def __init__(self, strict: bool = True) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self._references: dict[int, dict[str, int]] = {}
        self._strict = strict

    def pack(self, value: Any) -> Any:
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
        kind = _KIND_OF.get(f"{type(value).__module__.removeprefix('askless.')}.{type(value).__name__}")
        if kind and is_dataclass(value):
            parts = {
                part.name: self.pack(getattr(value, part.name))
                for part in fields(value)
                if part.init and part.name != "sampling"
            }
            self.objects.append({"kind": kind, "fields": parts})
        elif self._strict:
            raise AsklessError(
                f"The model holds your own {type(value).__name__}, and a model file stores no code. "
                "Keep this model with joblib or pickle instead."
            )
        return {"object": len(self.objects) - 1}


def load_model(path: PathLike) -> Model:
    """Read a model file, or say why it cannot be read."""
    try:
        with Path(path).open("rb") as file:
            if file.read(2) != b"PK":
                raise _foreign(path)
            return _read(file, path)
    except OSError as error:
        raise AsklessError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None


def _foreign(path: PathLike) -> AsklessError:
    return AsklessError(f"{path} is not an askless model. Give a file that `askless fit` or `save` wrote.")


def _read(file: io.BufferedReader, path: PathLike) -> Model:
    with _as_damage(path):
        archive = zipfile.ZipFile(file)
    if MANIFEST not in archive.namelist():
        raise _foreign(path)
    limits.UNPACKED_BYTES.check(sum(entry.file_size for entry in archive.infolist()), str(path))
    with _as_damage(path):
        manifest = json.loads(archive.read(MANIFEST))
        is_ours = isinstance(manifest, dict) and manifest.get("format") == FORMAT
        is_newer = is_ours and manifest["version"] > VERSION
    if not is_ours:
        raise _foreign(path)
    if is_newer:
        raise AsklessError(
            f"{path} has format version {manifest['version']}, and this askless reads up to {VERSION}. "
            "Upgrade askless."
        )
    with _as_damage(path):
        return _tried_out(_Unpacker(archive).model(manifest))


@contextmanager
def _as_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage can surface as almost anything
        raise AsklessError(
            f"{path} is damaged or cut short ({type(error).__name__}: {str(error)[:100]}). "
            "Copy it again, or fit the model again."
        ) from error


class _Unpacker:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._objects: list[Any] = []
        self._arrays: dict[int, np.ndarray] = {}

    def model(self, manifest: dict[str, Any]) -> Any:
        for entry in manifest["objects"]:
            module, _, name = KINDS[entry["kind"]].rpartition(".")
            parts = {part: self._unpack(value) for part, value in entry["fields"].items()}
            check_fields(kind := getattr(import_module(f"askless.{module}"), name), parts)
            self._objects.append(kind(**parts))
        return self._unpack(manifest["model"])

    def _unpack(self, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(self._unpack, value))
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "mapping":
            return {key: self._unpack(member) for key, member in content.items()}
        if tag == "float":
            return float(content)
        return self._objects[content] if tag == "object" else self._array(content)

    def _array(self, number: int) -> np.ndarray:
        if number not in self._arrays:
            data = self._archive.read(f"arrays/{number}.npy")
            self._arrays[number] = np.load(io.BytesIO(data), allow_pickle=False)
        return self._arrays[number]


def _tried_out(model: Any) -> Model:
    """Take one step, so that parts that do not fit together fail here."""
    if not isinstance(model, Model):
        raise TypeError("the manifest holds no model")
    evidence = Evidence.blank(1, len(model.schema.n_codes))
    # AACO's first search is too dear to spend on a check.
    (model if work_of(model.plan.policy) < 1e7 else replace(model, stopgap=0.0)).step(evidence)
    model.task.answers(model.plan.predictor.predict(evidence))
    return model
