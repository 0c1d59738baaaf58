import pytest

from tests.pages.conftest import browser
from tests.web.hosting import FakeHost, Server, two_seasons
from tests.web.tabs import Tab

__all__ = ["browser"]


@pytest.fixture
def host(tmp_path):
    return FakeHost(two_seasons(tmp_path), tmp_path)


@pytest.fixture
def server(host):
    running = Server(host)
    yield running
    running.stop()


@pytest.fixture
def open_tab(browser):
    """Tabs of one phone-sized browser. They poll only when a test says so."""
    context, problems = browser.new_context(viewport={"width": 360, "height": 700}), []
    context.set_default_timeout(20_000)
    context.add_init_script("window.setInterval = (poll) => { window.poll = poll; };")
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("console", lambda note: "Policy" in note.text and problems.append(note.text))

    def open_tab(address: str) -> Tab:
        return Tab(context.new_page()).go(address)

    yield open_tab
    context.close()
    assert problems == []
