from functools import partial

import pytest

from tests.export import engines, protocols


@pytest.fixture(params=[*protocols.MADE_UP, "thyroid", pytest.param("adult", marks=pytest.mark.engines)])
def trial(request):
    if request.param in protocols.REAL:
        request.getfixturevalue("real_data")
    return protocols.trial(request.param)


def installed(*names):
    """Engines that only `make test-engines` asks for."""
    return [pytest.param(name, marks=pytest.mark.engines) for name in names]


DATABASES = ["sqlite", "duckdb", *installed("postgres")]


@pytest.fixture(scope="session")
def in_postgres():
    with engines.postgres() as query:
        yield query


def runner(name, request):
    return request.getfixturevalue("in_postgres") if name == "postgres" else getattr(engines, f"in_{name}")


@pytest.fixture(params=DATABASES)
def database(request):
    """A function from a table of cases and a query to the rows."""
    return runner(request.param, request)


@pytest.fixture(params=[*DATABASES, "page", *installed("survey-core-2", "survey-core-3", "javarosa")])
def check(request, tmp_path):
    """A function that holds a trial's export, in one engine, to the steps of Python."""
    if request.param == "page":
        return partial(engines.check_page, request.getfixturevalue("browser"), tmp_path)
    if request.param == "javarosa":
        return partial(engines.check_javarosa, tmp_path)
    if request.param.startswith("survey-core"):
        return partial(engines.check_surveyjs, request.param)
    return partial(engines.check_query, runner(request.param, request))
