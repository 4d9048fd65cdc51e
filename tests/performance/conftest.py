import pytest

from monitor.pipeline.performance import update_performance
from monitor.store.results.performance import read_performance


@pytest.fixture
def performance():
    """Runs a shop, and reads its performance."""

    def performance(shop, detect=True, **options):
        shop.run() if detect else update_performance(shop.project, "shop")
        with shop.project.database.read() as connection:
            return read_performance(connection, "shop", shop.project.settings.model_named("shop"), **options)

    return performance
