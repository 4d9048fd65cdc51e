from contextlib import closing

import pytest

from tests.support.shop import Shop, traffic


@pytest.fixture(scope="session")
def swapped():
    """Four healthy weeks and one more, then two regions trade places."""
    return traffic(days=42, rows=120, swap_from=35)


@pytest.fixture(scope="session")
def undisturbed(swapped, tmp_path_factory):
    with closing(Shop(tmp_path_factory.mktemp("undisturbed"))) as shop:
        shop.ingest(swapped)
        shop.run()
        assert [page["features"][0] for page in shop.incidents("page")] == ["region"]
        yield shop


@pytest.fixture(params=["sqlite", "postgres"])
def new_url(request):
    """Makes databases on one engine. None stands for SQLite beside the config."""
    if request.param == "sqlite":
        return lambda migrated=True: None
    return request.getfixturevalue("postgres").create_database
