import pytest

from tests.support.life import shop_life


@pytest.fixture
def life():
    return shop_life()


@pytest.fixture
def rows(life):
    return life.frame()
