import pytest

from benchmarks import decisions


def test_the_paper_world_has_the_optimal_value():
    assert decisions.paper_world(400_000, 0)[3].clip(0).mean() == pytest.approx(0.596, abs=0.003)


@pytest.mark.filterwarnings("ignore::askless.AsklessWarning")
def test_a_quick_run_draws_both_figures_and_reads_the_trials(real_data, tmp_path, capsys):
    decisions.main(["--quick", "--output", str(tmp_path)])
    assert {path.name for path in tmp_path.glob("*.png")} == {"figure7.png", "figure8.png"}
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("too few to rank policies", "ACTG 175", "Hillstrom", "Covers"))
