import re

from benchmarks import sefa
from benchmarks.aaco import mnist


def test_the_mean_over_caps_beats_guessing_among_four_classes(real_data, capsys):
    sefa.main(["--quick"])
    cells = capsys.readouterr().out.splitlines()[-1].split(" | ")
    assert 0.5 < float(cells[4]) < 0.8


def test_each_change_to_aaco_gets_a_line(capsys):
    mnist.main(["--quick"])
    assert len(re.findall(r"^\| .* \| [01]\.\d{3} at ", capsys.readouterr().out, re.MULTILINE)) == 5
