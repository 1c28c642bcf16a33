"""One server and one browser for this folder."""

from contextlib import ExitStack

import pytest
from comfyui import serving

from support.server import Editor, browsing, find_chromium, install

_running = ExitStack()


@pytest.fixture(scope="session")
def editor(comfyui, narrow_standins, tmp_path_factory):
    if not find_chromium():
        pytest.skip("NO CHROMIUM FOUND, so the workflows are NOT TESTED: install it, or set CHROMIUM_PATH")
    base = tmp_path_factory.mktemp("server")
    install(base, narrow_standins)
    with _running:
        address, _ = _running.enter_context(serving(comfyui, base, "--cpu"))
        yield Editor(_running.enter_context(browsing(address)), base)


def pytest_runtest_teardown(nextitem):
    """The tests that use it run together. Afterwards it would only hold memory, and Playwright the event loop."""
    if "editor" not in getattr(nextitem, "fixturenames", ()):
        _running.close()
