import subprocess
import sys

import joblib
import pytest

from askless.cli import console
from askless.core import parallel
from askless.core.errors import on_command_line, option


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)


def threads_within(block):
    with block:
        return parallel.thread_count()


def test_jobs_are_counted_as_in_scikit_learn():
    assert [threads_within(parallel.using(jobs)) for jobs in (None, 3, -1, -2, -20)] == [1, 3, 8, 7, 1]
    with joblib.parallel_config(n_jobs=5):
        assert [threads_within(parallel.using(jobs)) for jobs in (None, 3)] == [5, 3]


def test_the_command_takes_every_core_unless_told():
    assert [threads_within(console.working(jobs)) for jobs in (None, 3)] == [8, 3]


@pytest.mark.parametrize("mapper", [parallel.thread_map, parallel.spread])
def test_threads_word_messages_as_their_caller_does_and_start_no_more_threads(mapper):
    def work(name):
        return option(name), parallel.thread_count()

    with parallel.using(2):
        with on_command_line():
            assert list(mapper(work, "ab")) == [("--a", 1), ("--b", 1)]
        assert list(mapper(work, "ab")) == [("a=", 1), ("b=", 1)]


def test_only_a_few_pieces_are_taken_ahead():
    pieces = iter(range(100))
    with parallel.using(2):
        assert next(parallel.spread(str, pieces)) == "0"
    assert next(pieces) < 10


def test_a_blas_that_is_first_needed_during_the_work_has_one_thread_too(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    code = """
from threadpoolctl import threadpool_info
from askless.core.parallel import using
with using(1):
    import scipy.optimize
    print({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{1}"
