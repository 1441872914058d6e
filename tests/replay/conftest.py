import pytest

from tests.replay.items import SAMPLERS


@pytest.fixture(params=SAMPLERS.values(), ids=SAMPLERS.keys())
def make_sampler(request):
    return request.param
