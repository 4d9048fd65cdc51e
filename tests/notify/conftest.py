import pytest

from tests.support.receivers import webhook


@pytest.fixture
def hook(monkeypatch):
    with webhook() as found:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", found.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield found
