"""The names, arguments, flags, routes, JSON keys and output columns that askless has now, one to a line.

surface.txt holds those that the manual of a release shows, and programs can rely on those alone.
`python -m tests.released.surface` prints all of them, so that newly documented ones can be copied there.
"""

import csv
import inspect
import io
import json
import re
import subprocess
import sys
import tempfile
import urllib.request
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from typer.main import get_command

import askless
from askless.cli.main import app
from tests.clinic import clinic, diagnosis
from tests.released.models import HERE, WORKLIST, command

MODELS = HERE / "format1"
TARGETS = {
    "static": "label",
    "information": "label",
    "auto-intervals": "number",
    "decider-auto": "number --treatment arm --propensity chance",
    "xgboost": "flag",
}
"""Between them, these fixtures give the keys and columns of every task with one target."""


def python_names():
    things = {name: getattr(askless, name) for name in askless.__all__ if name != "plots"}
    things |= {f"plots.{name}": getattr(askless.plots, name) for name in askless.plots.__all__}
    for name, thing in things.items():
        yield from arguments(name, thing)
        members = {*dir(thing), *getattr(thing, "__dataclass_fields__", ())} if inspect.isclass(thing) else ()
        for member in members:
            if not member.startswith("_"):
                yield from arguments(f"{name}.{member}", getattr(thing, member, None))


def arguments(name, thing):
    yield f"python {name}"
    try:
        parameters = inspect.signature(thing).parameters
    except (TypeError, ValueError):  # it cannot be called, or is built in
        return
    for position, parameter in enumerate(value for key, value in parameters.items() if key != "self"):
        place = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {position}"
        yield f"python {name}({parameter.name}){place}"


def flags():
    group = get_command(app)
    for name, subcommand in {"askless": group, **group.commands}.items():
        for position, parameter in enumerate(subcommand.params):
            if parameter.param_type_name == "argument":
                yield f"command {name} argument {position}"
                continue
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"command {name} {flag}" + ("" if parameter.is_flag else " VALUE")


def keys(value, path):
    """The path of every key in a JSON value."""
    if isinstance(value, list):
        for member in value:
            yield from keys(member, f"{path}[]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}.{key}"
            yield from keys(member, f"{path}.{key}")


def recorded_cases(folder):
    X, risk = clinic(60, seed=2)
    arms = np.array(["rest", "drug", "surgery"])[np.arange(len(X)) % 3]
    table = X.assign(label=diagnosis(risk), number=risk, flag=(risk > 1) * 1, arm=arms, chance=1 / 3)
    table.to_csv(path := folder / "recorded.csv", index=False)
    return path


def outputs():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recorded = recorded_cases(folder)
        cases = folder / "cases.csv"
        for fixture, target in TARGETS.items():
            model = MODELS / f"{fixture}.askless"
            log = folder / f"{fixture}.log.csv"
            options = ["--json", "--compare", "--by", "sex", "--cases", cases, "--target", *target.split()]
            yield from keys(json.loads(command("evaluate", model, recorded, *options)), "evaluate ")
            with patch("sys.stdin", io.StringIO("finish\n")):
                command("ask", model, "--log", log)
            tables = {"cases": cases.read_text(), "log": log.read_text()}
            for kind, text in (tables | {"next": command("next", model, WORKLIST)}).items():
                yield from (f"{kind} column {heading}" for heading in next(csv.reader(io.StringIO(text))))
        options = "--target label --drop number,flag,arm,chance --folds 2 --json"
        quick = "--policy static --predictor circuit --effort 0.01"
        yield from keys(
            json.loads(command("estimate", recorded, *options.split(), *quick.split())), "estimate "
        )


def routes():
    serve = [sys.executable, "-m", "askless", "serve", MODELS / "static.askless", "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+/", line)))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"{address}openapi.json") as reply:
                described = json.load(reply)
            with opener.open(address):
                yield from ("route get /", "route get /openapi.json")
        finally:
            server.terminate()
    for path, methods in described["paths"].items():
        yield from (f"route {method} {path}" for method in methods)
    request = described["paths"]["/v1/next"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    for name, schema in {"Case": request, **described["components"]["schemas"]}.items():
        yield from (f"message {name}.{field}" for field in schema["properties"])


def surface():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {line for part in (python_names, flags, outputs, routes) for line in part()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
