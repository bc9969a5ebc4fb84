import pytest

from tests.export import protocols


@pytest.fixture(params=[*protocols.MADE_UP, "thyroid", pytest.param("adult", marks=pytest.mark.engines)])
def trial(request):
    if request.param in protocols.REAL:
        request.getfixturevalue("real_data")
    return protocols.trial(request.param)
