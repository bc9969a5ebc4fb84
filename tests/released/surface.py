"""What programs can rely on: names, arguments, flags, routes, JSON keys and output columns.

Each is one line of text. `python -m tests.released.surface` prints them.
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
TASKS = ("static", "information", "auto-intervals", "decider-auto", "xgboost")
"""Between them, these fixtures give every key and column."""


def python_surface():
    things = {name: getattr(askless, name) for name in askless.__all__ if name != "plots"}
    things |= {f"plots.{name}": getattr(askless.plots, name) for name in askless.plots.__all__}
    for name, thing in things.items():
        yield f"python {name}"
        if not inspect.isclass(thing):
            yield from arguments(name, thing)
            continue
        if issubclass(thing, BaseException):
            yield from (f"python {name} is a {base.__name__}" for base in thing.__mro__[1:])
        elif name not in ("Simulation", "Policy", "Predictor", "Scenarios"):
            yield from arguments(name, thing)
        fields = getattr(thing, "__dataclass_fields__", ())
        for member in {*dir(thing), *fields} - {*dir(tuple), *dir(ValueError)}:
            if not member.startswith("_"):
                yield f"python {name}.{member}"
                found = inspect.getattr_static(thing, member, None)
                if inspect.isfunction(found) and found.__module__.startswith("askless"):
                    yield from arguments(f"{name}.{member}", found)


def arguments(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"at {position}"
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"python {name}({parameter.name}{default}) {place}"


def flags():
    group = get_command(app)
    for name, subcommand in {"": group, **group.commands}.items():
        for position, parameter in enumerate(subcommand.params):
            if parameter.param_type_name == "argument":
                yield f"command {name} argument {position}"
                continue
            default = "required" if parameter.required else f"default {parameter.default}"
            kind = "switch" if parameter.is_flag else "repeatable" if parameter.multiple else "value"
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"command {name} {flag} ({kind}, {default})"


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
    targets = ("label", "label", "number", "number --treatment arm --propensity chance", "flag")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recorded, cases = recorded_cases(folder), folder / "cases.csv"
        for task, target in zip(TASKS, targets, strict=True):
            model, log = MODELS / f"{task}.askless", folder / f"{task}.log.csv"
            options = ["--json", "--compare", "--by", "sex", "--cases", cases, "--target", *target.split()]
            yield from keys(json.loads(command("evaluate", model, recorded, *options)), f"evaluate {task} ")
            with patch("sys.stdin", io.StringIO("finish\n")):
                command("ask", model, "--log", log)
            tables = {"cases": cases.read_text(), "log": log.read_text()}
            for kind, text in (tables | {"next": command("next", model, WORKLIST)}).items():
                headings = next(csv.reader(io.StringIO(text)))
                yield from (f"{kind} {task} column {heading}" for heading in headings)
        options = "--target label --drop number,flag,arm,chance --by sex --folds 2 --json"
        quick = "--policy static --predictor circuit --effort 0.01"
        yield from keys(
            json.loads(command("estimate", recorded, *options.split(), *quick.split())), "estimate "
        )


def routes():
    serve = [sys.executable, "-m", "askless", "serve", MODELS / "static.askless", "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+/", line)))
            yield from routes_at(address)
        finally:
            server.terminate()


def routes_at(address):
    def call(route, body=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(address + route, body and json.dumps(body).encode()) as reply:
            return reply.read()

    described = json.loads(call("openapi.json"))
    yield from (
        f"route {method} {path}" for path, methods in described["paths"].items() for method in methods
    )
    request = described["paths"]["/v1/next"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    for name, schema in {"Case": request, **described["components"]["schemas"]}.items():
        yield from (f"message {name}.{field}" for field in schema["properties"])
    yield from (f"route get /{page}" for page in ("", "page.css", "page.js", "view.js") if call(page))
    for route, body in {"health": None, "v1/model": None, "v1/next": {"answers": {"age": 50}}}.items():
        yield from keys(json.loads(call(route, body)), f"reply {route} ")


def surface():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {line for part in (python_surface, flags, outputs, routes) for line in part()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
