import pytest

from tests.export import protocols


@pytest.fixture(params=[*protocols.MADE_UP, *protocols.REAL])
def trial(request):
    if request.param in protocols.REAL:
        request.getfixturevalue("real_data")
    return protocols.trial(request.param)
