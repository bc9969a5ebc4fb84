import numpy as np
import pytest

from askless.core.objectives import LogLoss
from askless.core.schema import Column, Schema
from askless.tables.markets import build_market
from askless.training.recipes import entrants
from askless.training.settings import Settings
from askless.training.workshop import Brief


@pytest.mark.parametrize(("width", "expected"), [(200, ["dagger", "learned"]), (201, ["dagger"])])
def test_a_student_plans_only_on_a_narrow_table(width, expected):
    market = build_market(Schema(tuple(Column(f"x{index}") for index in range(width))))
    assert entrants(Brief(Settings("learned"), market, LogLoss(), np.inf)) == expected
