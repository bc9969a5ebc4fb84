from benchmarks import accuracy, speed


def test_the_accuracy_table_runs_and_marks_missing_seeds(capsys):
    accuracy.main(["--quick", "--policies", "auto", "static", "--processes", "1"])
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| context, cap 5")]
    assert len(rows) == 2
    assert all("(1 of 3 seeds)" in row for row in rows)


def test_the_speed_benchmark_measures_a_fit():
    fit_seconds, case_seconds, peak, accuracy = speed.measure(300, 1, 0.01)
    assert fit_seconds > case_seconds > 0
    assert peak > 2**20
    assert accuracy > 0.2
