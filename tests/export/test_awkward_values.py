"""Random protocols over awkward categories, classes and numbers give the steps of `next` in every engine."""

import copy
import unicodedata
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from askless import AcquisitionClassifier
from askless.core.evidence import Evidence
from askless.live.steps import take_steps
from askless.policies.protocols.tree import LEAF, Protocol, Protocols
from askless.tables.cells import MISSING, plain
from askless.tables.encoding import encode_value
from tests.export.engines import results
from tests.export.protocols import Trial

CATEGORIES = {
    "genotype": ["AA", "Aa", "aa", "Bb", "wild type"],
    "diagnosis": ["250.0", "250.00", "250", "250.1", "V10"],
    "site": ["01", "1", "001", "0x1", "10"],
    "dose": ["0.5", "1.5", "1000", "12345678901234567890", "as needed"],
    "Город": ["Москва", "Орёл", "İzmir", "Straße", "Οδός"],
    "région": ["Île de France", "Ile de France", "Côte-d'Or", "Việt Nam", "서울"],
    "salt": ["Na", "NA", "K", "none", "unknown"],
    "urine": ["-", "+", "++", "=x", "@"],
    "word": ["true", "false", "undefined", "other", "Infinity"],
    "markup": ['"a"', "{a}", "${a}", "a\\", "100% _a"],
    "smoker": ["no", "yes"],
}
CUTS = {"creatinine": [-0.1, 0.0, 0.3, 1.1, 1.2], "extreme": [-1e-9, 1e-15, 0.006, 123456.7, 1e21]}
CLASSES = ["01", "1", "250.0", "250.00", "true", "AA", "Aa", "é  t'é"]
MARKER = "-99"
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.engines) for seed in (1, 2))]
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
SLIPS = [
    str.upper,
    str.lower,
    str.swapcase,
    " {}  ".format,
    "\t{}\r\n".format,
    "\u00a0{}\u200b".format,
    "{}.".format,
    "{}.0".format,
    "{}0".format,
    "0{}".format,
    lambda text: text.replace(" ", "   "),
    lambda text: text.replace(" ", "\u00a0"),
    lambda text: text.replace("-", "\u2013").replace("'", "\u2019"),
    lambda text: text.translate(FULL_WIDTH),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: unicodedata.normalize("NFD", text).encode("ascii", "ignore").decode(),
]
STRAYS = ["\u00a0", "Zürich", "STRASSE", "n/a", "N/A", "?", "Not  available", "-99.00", "Y", "TRUE", "0"]
NOTATIONS = ["1.0", "1,5", "1 000", "'=x", "1e3", "12e4567", "12345678901234567891", "Vi\u00ea\u0323t Nam"]


@cache
def fitted():
    """A model that knows the columns and the classes. Its protocol is replaced."""
    rows, rng = np.arange(160), np.random.default_rng(0)
    columns = {name: pd.Categorical(np.resize(levels, len(rows))) for name, levels in CATEGORIES.items()}
    X = pd.DataFrame(columns | {name: rng.normal(size=len(rows)) for name in (*CUTS, "which")})
    estimator = AcquisitionClassifier("protocol", max_leaves=2, effort=0.01, cost_weight=0)
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(X, pd.Categorical(np.resize(CLASSES, len(rows))))
    schema = estimator._model.schema
    assert [len(column.levels) for column in schema.columns[: len(CATEGORIES)]] == [
        len(levels) for levels in CATEGORIES.values()
    ]
    assert len(estimator._model.task.labels) == len(CLASSES)
    return estimator


def random_protocol(schema, rng):
    """The last column says which other to ask for. Each category or range of that one has its own answer."""
    nodes, which = [], len(schema.columns) - 1

    def add(column=LEAF, threshold=np.nan, member=-1, answer=0):
        nodes.append((column, threshold, member, answer, [LEAF] * 3))
        return len(nodes) - 1

    def chain(column, tests, ends):
        first = node = add(column, *tests[0])
        for test in (*tests[1:], None):
            children = nodes[node][-1]
            children[0] = next(ends)
            children[1] = node = add(column, *test) if test else next(ends)
        nodes[first][-1][2] = next(ends)
        return first

    def branches():
        for index, column in enumerate(schema.columns[:which]):
            if column.levels:
                tests = [(np.nan, code) for code in rng.permutation(len(column.levels))]
            else:
                tests = [(cut, -1) for cut in CUTS[column.name]]
            yield chain(index, tests, (add(answer=answer) for answer in rng.permutation(len(CLASSES))))
        yield add()

    chain(which, [(index + 0.5, -1) for index in range(which - 1)], branches())
    column, threshold, member, answer, children = map(np.array, zip(*nodes, strict=True))
    orders = column[:, None] == np.arange(which + 1)
    members = member[:, None] == np.arange(schema.n_codes.max())
    beliefs, shares = np.eye(len(CLASSES))[answer], np.full(len(nodes), 0.01)
    return Protocol(
        orders, column, threshold, members, children, beliefs, shares, shares, np.ones(len(shares))
    )


@cache
def random_trial(seed):
    """A row for each category, and for numbers on and right beside each cut."""
    estimator = copy.copy(fitted())
    model = estimator._model
    protocols = Protocols(np.zeros(1), (random_protocol(model.schema, np.random.default_rng(seed)),))
    plan = replace(model.plan, policy=protocols)
    columns = tuple(replace(column, missing=(MARKER,)) for column in model.schema.columns)
    estimator._fitted = replace(model, schema=replace(model.schema, columns=columns), plans=(plan,), chosen=0)
    rows = []
    for index, column in enumerate(model.schema.columns[:-1]):
        cuts = np.array(CUTS.get(column.name, []))
        numbers = [*cuts, *np.nextafter(cuts[cuts != 0], np.inf), *(cuts - 1e-13), *(cuts + 1e-13)]
        has_other = column.name != "smoker"  # a form offers nothing beside yes and no
        for value in (*(numbers or range(len(column.levels) + has_other)), np.nan):
            rows.append(row_with(model.schema, index, value))
    return Trial(estimator, np.array(rows))


def row_with(schema, column, value):
    row = np.full(len(schema.columns), np.nan)
    row[[column, -1]] = value, column
    return row


@pytest.mark.parametrize("seed", SEEDS)
def test_every_export_equals_next(seed, check):
    check(random_trial(seed))


def assert_query_reads(database, trial, cells, kind):
    """`cells` pairs a column's index with what the table holds there."""
    schema, table = trial.model.schema, {}
    for index, name in enumerate(schema.names[:-1]):
        own = [cell if column == index else None for column, cell in cells]
        table[name] = pd.Series(own, dtype=kind if name in CUTS else "string")
    table["which"] = [float(column) for column, _ in cells]
    table["askless_unavailable"] = pd.Series([None] * len(cells), dtype="string")
    rows = np.array([row_with(schema, k, encode_value(cell, schema.columns[k])) for k, cell in cells])
    asked = ~np.isnan(rows)
    for row, (column, cell) in enumerate(cells):
        asked[row, column] = plain(str(cell)) != ""
    steps = take_steps(trial.model, Evidence.reveal(rows, asked))
    found = results(database, pd.DataFrame(table), trial.estimator.export(format="sql"))
    assert not [
        (schema.names[column], cell, row)
        for (column, cell), row, step in zip(cells, found, steps, strict=True)
        if (row[0], [row[-1]]) != (step.action, trial.answers(step))
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_query_forgives_just_what_next_forgives(seed, database):
    trial, rng, cells = random_trial(seed), np.random.default_rng(seed), []
    for index, levels in enumerate(CATEGORIES.values()):
        texts = [slip(level) for level in levels for slip in SLIPS]
        texts += [rng.choice(SLIPS[:6])(text) for text in texts]
        cells += [(index, text) for text in dict.fromkeys([*texts, *STRAYS, *NOTATIONS, *sorted(MISSING)])]
    for index, cuts in enumerate(CUTS.values(), len(CATEGORIES)):
        texts = [*map(repr, cuts), "<1.2", "> 0.3", "not available", MARKER, "-99.00"]
        cells += [(index, slip(text)) for text in texts for slip in (*SLIPS[:6], *SLIPS[10:])]
    assert_query_reads(database, trial, cells, "string")


def test_a_real_column_holds_the_decimals_that_it_prints(database, request):
    """SQLite has no single precision, and its REAL is a double."""
    kind = "float64" if "sqlite" in request.node.name else "float32"
    cells = [(index, cut) for index, cuts in enumerate(CUTS.values(), len(CATEGORIES)) for cut in cuts]
    assert_query_reads(database, random_trial(0), cells, kind)


def test_a_name_is_found_among_the_unavailable_in_any_case_and_spacing(database):
    trial = random_trial(0)
    names = trial.model.schema.names
    lists = ["город", " salt ;\u00a0" + "Город".upper(), "Городок", "RE\u0301GION"]
    cases = pd.DataFrame(dict.fromkeys(names) | {"askless_unavailable": lists}, dtype="string")
    cases["which"] = [float(names.index(name)) for name in ("Город", "Город", "Город", "région")]
    found = results(database, cases, trial.estimator.export(format="sql"))
    assert [row[0] for row in found] == ["stop", "stop", "ask", "stop"]
