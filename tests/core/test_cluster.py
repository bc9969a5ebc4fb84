"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import socket
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from distributed import Client, LocalCluster

from askless import AcquisitionClassifier, AsklessError
from askless.cli.main import run
from askless.core import parallel, progress
from askless.core.errors import on_command_line, option
from askless.core.parallel import on_cluster
from tests.clinic import PRICES, clinic, diagnosis

LEARNED = {"policy": "learned", "costs": PRICES, "mean_cost": 20, "effort": 0.02, "n_jobs": 1}
LOOPBACK = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, **LOOPBACK) as local, Client(local) as connected:
        yield connected


@pytest.fixture(scope="module")
def model():
    X, risk = clinic(600)
    return AcquisitionClassifier(**LEARNED).fit(X, diagnosis(risk))


def test_teaching_on_the_cluster_gives_the_same_model(client, model, tmp_path):
    X, risk = clinic(600)
    with on_cluster(client):
        AcquisitionClassifier(**LEARNED).fit(X, diagnosis(risk)).save(tmp_path / "far")
    model.save(tmp_path / "near")
    assert (tmp_path / "far").read_bytes() == (tmp_path / "near").read_bytes()


@pytest.mark.parametrize(("command", "output"), [("next", "-o"), ("evaluate", "--cases")])
def test_commands_write_the_same_files(client, model, tmp_path, command, output):
    X, risk = clinic(5000, seed=1)
    X.assign(y=diagnosis(risk)).to_csv(tmp_path / "cases.csv", index=False)
    model.save(tmp_path / "model")
    for name, more in (("near.csv", []), ("far.csv", ["--cluster", client.scheduler.address])):
        with pytest.raises(SystemExit, match="0"):
            run(
                [
                    command,
                    str(tmp_path / "model"),
                    str(tmp_path / "cases.csv"),
                    output,
                    str(tmp_path / name),
                    *more,
                ]
            )
    assert (tmp_path / "far.csv").read_bytes() == (tmp_path / "near.csv").read_bytes()


def test_each_worker_opens_the_work_once(client):
    class Work:
        def __init__(self):
            self.calls = []

        def __call__(self, _):
            self.calls.append(1)
            return os.getpid(), len(self.calls)

    with on_cluster(client):
        results = list(parallel.spread(Work(), range(40)))
    assert len(set(results)) == 40
    assert os.getpid() not in dict(results)


def test_workers_word_messages_as_their_caller_does(client):
    with on_cluster(client):
        with on_command_line():
            assert list(parallel.spread(option, ["keep"])) == ["--keep"]
        assert list(parallel.spread(option, ["keep"])) == ["keep="]


def test_results_survive_a_killed_worker(client, model):
    X, workers = clinic(40_000, seed=2)[0], list(client.run(os.getpid).values())

    @contextmanager
    def killing_midway(label, total):
        done = iter(range(total))
        yield lambda: next(done) == total // 3 and os.kill(workers.pop(), signal.SIGKILL)

    with on_cluster(client), progress.shown_by(killing_midway):
        far = model.predict_proba(X)
    assert len(workers) == 1
    assert np.array_equal(far, model.predict_proba(X))


def test_a_cluster_object_without_workers_is_an_error_until_it_adapts(monkeypatch):
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as local:
        monkeypatch.setattr(parallel, "WORKER_SECONDS", 0.2)
        with pytest.raises(AsklessError, match="No worker joined"), on_cluster(local):
            pass
        monkeypatch.setattr(parallel, "WORKER_SECONDS", 30)
        local.adapt(minimum=0, maximum=1, interval="50ms")
        with on_cluster(local):
            assert list(parallel.spread(abs, range(-9, 0))) == list(range(9, 0, -1))
    with pytest.raises(AsklessError, match="None is no Dask client"), on_cluster(None):
        pass


def test_an_unreachable_scheduler_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with (
            pytest.raises(AsklessError, match="Cannot reach"),
            on_cluster(f"tcp://127.0.0.1:{deaf.getsockname()[1]}"),
        ):
            pass


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with (
        pytest.raises(AsklessError, match=r'pip install "askless\[cluster\]"'),
        on_cluster("tcp://127.0.0.1:1"),
    ):
        pass
