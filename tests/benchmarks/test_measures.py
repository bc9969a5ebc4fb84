import json

import numpy as np
import pytest

from askless.core.evidence import Evidence
from askless.core.schema import Column, Schema
from askless.policies.measures import Measures
from askless.tables.price_lists import build_market
from benchmarks.measures import speed, table
from benchmarks.measures.setting import spatial_regions
from benchmarks.measures.strategies import Kld, SampledMeasures, SampleEv
from tests.models.trees.worlds import BINS, Enumeration, random_circuit, random_forest

EVIDENCE = Evidence.reveal(np.zeros((1, 4)), np.array([False, True, False, False]))
OFFER = build_market(Schema(tuple(map(Column, "abcd")))).offer(EVIDENCE, 0.0, np.inf)


def make_policy(deep=0):
    rng = np.random.default_rng(0)
    return Measures(random_forest(rng), random_circuit(rng, deep), 0)


@pytest.mark.parametrize("deep", [0, 2])
def test_algorithm_2_converges_to_the_exact_drops(deep):
    policy = make_policy(deep)
    exact = policy.score(EVIDENCE, OFFER).gain
    few, many = (
        np.abs(SampledMeasures(policy.model, draws).score(EVIDENCE, OFFER).gain - exact).max() / exact.max()
        for draws in (5, 100_000)
    )
    assert many < 0.005
    assert many < few / 10


def test_the_sampled_baselines_converge_to_their_definitions():
    policy = make_policy()
    truth = Enumeration(policy.forest, policy.circuit, EVIDENCE)
    cells = BINS.encode(truth.rows)

    def entropy(columns):
        chances = np.bincount(
            np.unique(cells[:, columns], axis=0, return_inverse=True)[1].ravel(), truth.chances
        )
        return -chances @ np.log(chances)

    divergences = Kld(policy.circuit, 50_000).divergences(BINS.encode(EVIDENCE.values)[0], EVIDENCE.keys()[0])
    assert divergences[2] == pytest.approx(entropy([2]) + entropy([0, 3]) - entropy([0, 2, 3]), rel=0.15)
    variances = SampleEv(policy.model, 50_000).variances(next(policy.model.expectations.cases(EVIDENCE)))
    assert variances[2] == pytest.approx(truth.expected_variance([2]), rel=0.02)


def test_the_table_runs_and_resumes(tmp_path, capsys):
    arguments = ["--quick", "--output", str(tmp_path / "table.json")]
    table.main(arguments)
    first = capsys.readouterr()
    results = json.loads((tmp_path / "table.json").read_text())
    assert list(results) == list(table.ROWS)
    assert results["MEASURES, mixture"][0]["zeros"][0] >= results["Random"][0]["zeros"][0]

    del results["SING"]
    (tmp_path / "table.json").write_text(json.dumps(results))
    table.main(arguments)
    second = capsys.readouterr()
    assert second.err == "SING: 0 of 8 digits done\n"
    assert sorted(second.out.splitlines()) == sorted(first.out.splitlines())


def test_the_speed_benchmark_runs(capsys):
    speed.main(["--quick"])
    report = json.loads(capsys.readouterr().out)
    assert (report["candidates"], report["steps"][0]["same_choice"]) == (32, 1.0)


def test_spatial_regions_are_nested_rectangles():
    regions = spatial_regions(144, 3, np.random.default_rng(0)).reshape(12, 12)
    for level in range(3):
        for region in range(8 >> level):
            patch = regions >> level == region
            assert patch.sum() == patch.any(axis=0).sum() * patch.any(axis=1).sum() > 0
