"""The real engines, and for each the check that an export takes Python's steps in it."""

import csv
import io
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from itertools import compress
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from askless.export.chart import Chart
from askless.export.form import Form, number_text
from askless.export.surveyjs import SURVEYJS
from askless.export.xlsform import XPATH
from askless.tasks.risk import percent

HERE = Path(__file__).parent
POSTGRES_TYPES = {"string": "text", "float32": "real"}


def as_cases(trial, evidence):
    schema, table = trial.model.schema, {}
    for index, column in enumerate(schema.columns):
        cells = evidence.values[:, index]
        texts = (
            pd.array([trial.text(cell, index) for cell in cells], dtype="string") if column.levels else None
        )
        table[column.name] = cells if texts is None else texts
    refused = [";".join(compress(schema.names, row)) or None for row in evidence.unavailable]
    return pd.DataFrame(table | {"askless_unavailable": pd.array(refused, dtype="string")})


def in_sqlite(cases, query):
    with closing(sqlite3.connect(":memory:")) as connection:
        cases.to_sql("cases", connection, index=False)
        return connection.execute(query).fetchall()


def in_duckdb(cases, query):
    with duckdb.connect() as connection:
        connection.register("cases", cases)
        return connection.execute(query).fetchall()


@contextmanager
def postgres():
    """A server of its own, which listens only on a socket in a new folder."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(initdb).resolve().parent
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments, script=""):
            command = [programs / program, *arguments]
            done = subprocess.run(command, input=script.encode(), user=user, cwd=folder, capture_output=True)
            assert not done.returncode, done.stderr.decode()
            return done.stdout.decode()

        def query(cases, text, quote=quoted):
            kinds = ", ".join(
                f"{quote(name)} {POSTGRES_TYPES.get(str(kind), 'double precision')}"
                for name, kind in cases.dtypes.items()
            )
            rows = cases.to_csv(index=False, header=False, lineterminator="\r\n")
            script = f"CREATE TEMP TABLE cases ({kinds});\nCOPY cases FROM STDIN CSV;\n{rows}\\.\r\n{text};"
            options = ["-h", folder, "-U", "test", "-qt", "--csv", "-vON_ERROR_STOP=1"]
            return list(csv.reader(io.StringIO(run("psql", *options, "postgres", script=script), newline="")))

        run("initdb", "-D", "data", "-U", "test", "-E", "UTF8", "--no-locale")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-k {folder} -h '' -c jit=off", "start")
        try:
            yield query
        finally:
            run("pg_ctl", "-D", "data", "stop")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def results(database, cases, query):
    """The columns that a query adds, in the order of the cases."""
    rows = database(numbered := cases.reset_index(names="row"), query)
    return [tuple(row[numbered.shape[1] :]) for row in sorted(rows, key=lambda row: float(row[0]))]


def check_query(database, trial):
    _, evidences, steps = zip(*trial.walk(), strict=True)
    cases = pd.concat([as_cases(trial, evidence) for evidence in evidences], ignore_index=True)
    found = results(database, cases, trial.estimator.export(format="sql"))
    expected = [
        (step.action, set(getattr(step, "features", ())), trial.answers(step))
        for own in steps
        for step in own
    ]
    assert len(steps) > 1
    assert [
        (action, set(filter(None, (feature or "").split(";"))), list(map(trial.comparable, answers)))
        for action, feature, *answers in found
    ] == expected


def assert_same_interviews(trial, found, scores_need_answers=False):
    """A form first asks for the given columns that it needs, and puts a round in the order of the columns."""
    market, names = trial.model.market, trial.model.schema.names
    given = set(compress(names, market.columns_of(market.given)))
    arranged = sorted if trial.model.terms.max_rounds else list
    for (asked, answers), (expected, right), row in zip(found, trial.interviews(), trial.rows, strict=True):
        assert arranged(name for name in asked if name not in given) == arranged(expected)
        skipped_all = asked and np.isnan(row[list(map(names.index, asked))]).all()
        if scores_need_answers and skipped_all and not trial.model.task.labels:
            assert not any(answers)
        else:
            assert list(map(trial.comparable, answers)) == right


def kept_value(trial, field, row):
    """What a respondent picks or types."""
    column = field.question.column
    value = row[trial.model.schema.names.index(column.name)]
    if np.isnan(value):
        return None
    return list(field.choices)[int(value)] if column.levels else float(value)


CLICK_THROUGH = """(cases) => cases.map((values) => {
  const [part, asked] = [(id) => document.getElementById(id), []];
  while (!part("asking").hidden) {
    const name = part("asking").dataset.feature;
    const button = [...part("choices").children].find((choice) => choice.textContent === values[name]);
    asked.push(name);
    if (values[name] === null) part("unavailable").click();
    else if (part("typing").hidden) button.click();
    else [part("number").value] = [values[name]], part("asking").requestSubmit();
  }
  const answer = part("answer").textContent;
  part("restart").click();
  return [asked, answer];
})"""


def check_page(browser, tmp_path, trial):
    trial.estimator.export(path := tmp_path / "protocol.html")
    page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    page.goto(path.as_uri())
    names, interviews = trial.model.schema.names, trial.interviews()
    cases = [{name: trial.text(row[k], k) for k, name in enumerate(names)} for row in trial.rows]
    found = page.evaluate(f"(text) => ({CLICK_THROUGH})(JSON.parse(text))", json.dumps(cases))
    for (_, shown), (_, answers) in zip(found, interviews, strict=True):
        if trial.model.task.gives_risk:
            assert shown == f"Risk of ill: {percent(answers[0])}"
        else:
            assert all((f"{own:.4g}" if isinstance(own, float) else own) in shown for own in answers)
    assert_same_interviews(
        trial, [(asked, own[1]) for (asked, _), own in zip(found, interviews, strict=True)]
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not faults
    page.close()


def check_surveyjs(package, trial):
    form = Form(chart := Chart.of(trial.model), SURVEYJS)
    cases = [{field.kept_as: kept_value(trial, field, row) for field in form.fields} for row in trial.rows]
    task = json.dumps({"survey": json.loads(trial.estimator.export(format="surveyjs")), "cases": cases})
    packages = os.environ.get("ASKLESS_ENGINES", HERE.parents[1] / "build" / "engines")
    printed = subprocess.check_output(["node", HERE / "fill.mjs", packages, package], input=task, text=True)
    names = {field.kept_as: field.question.column.name for field in form.fields}
    assert_same_interviews(
        trial,
        [
            (
                [names[name] for name in own["asked"]],
                [own["data"].get(one.heading) for one in chart.root.answers],
            )
            for own in json.loads(printed)
        ],
        scores_need_answers=True,
    )


def check_javarosa(tmp_path, trial):
    import pyxform
    from pyxform.xls2xform import convert

    trial.estimator.export(tmp_path / "form.xlsx")
    (tmp_path / "form.xml").write_text(convert(tmp_path / "form.xlsx", validate=True).xform)
    form = Form(chart := Chart.of(trial.model), XPATH)
    values = ([kept_value(trial, field, row) for field in form.fields] for row in trial.rows)
    rows = [[number_text(cell) if isinstance(cell, float) else cell or "" for cell in row] for row in values]
    (tmp_path / "cases").write_text(
        "".join("\t".join(row) + "\n" for row in [[f.name for f in form.fields], *rows])
    )
    javarosa = next(Path(pyxform.__file__).parent.rglob("ODK_Validate.jar"))
    headings = [answer.heading for answer in chart.root.answers]
    command = ["java", "-cp", javarosa, HERE / "Fill.java", "form.xml", "cases", "out", *headings]
    subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    names = {field.name: field.question.column.name for field in form.fields}
    lines = (line.partition("|\t") for line in (tmp_path / "out").read_text().splitlines())
    found = [([names[name] for name in asked.split()], answers.split("\t")) for asked, _, answers in lines]
    assert_same_interviews(trial, found, scores_need_answers=True)
