from benchmarks import history, monitoring, scales, terms


def cells(capsys, start):
    return [line.split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith(start)]


def test_volunteered_symptoms_are_scored(real_data, capsys):
    terms.main(["--quick", "--kinds", "volunteered", "--seeds", "1"])
    ((_, _, accuracy, cost, *_),) = cells(capsys, "| dxy")
    assert float(accuracy) > 0.55 and float(cost) < 4


def test_the_fixed_form_of_every_item_is_exact(real_data):
    train, test, keys = scales.questionnaire("big5")
    assert scales.fixed_form(train, test, keys, 50) < 1e-6 < scales.fixed_form(train, test, keys, 49)


def test_gaps_hide_a_part_of_the_bill_that_as_live_finds(real_data):
    (_, _, truth, recorded, live, _), _ = history.measure("grid", draws=1, effort=0.02)
    assert abs(float(live) - float(truth)) < abs(float(recorded) - float(truth))


def test_a_changed_unit_is_named(real_data):
    assert monitoring.measure("thyroid", fits=1, logs=1, effort=0.02)[1:3] == ["0 of 1", "1 of 1"]
