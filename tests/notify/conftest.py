from types import SimpleNamespace

import pytest

from monitor.project.project import Project
from tests.support.desk import Desk
from tests.support.receivers import webhook
from tests.support.results import write_config
from tests.support.transports import replace_http


@pytest.fixture
def hook(monkeypatch):
    with webhook() as found:
        monkeypatch.setenv("MONITOR_NOTIFY_URL", found.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield found


@pytest.fixture
def desk(tmp_path):
    with Project.open(write_config(tmp_path, "m")) as project:
        yield Desk(project)


@pytest.fixture
def wire(monkeypatch):
    """Keeps the requests that Apprise builds, in place of sending them. `answer` gives the status for each."""
    found = SimpleNamespace(requests=[], answer=lambda request: 200)

    def keep(request, payload):
        request = SimpleNamespace(url=request.url, payload=payload)
        if (status := found.answer(request)) == 200:
            found.requests.append(request)
        return status

    replace_http(monkeypatch, keep)
    return found
