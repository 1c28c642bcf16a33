"""One server and one browser for this folder."""

import pytest
from comfyui import serving

from support.server import Editor, browsing, find_chromium, install


@pytest.fixture(scope="session")
def editor(comfyui, narrow_standins, standins, tmp_path_factory):
    if not find_chromium():
        pytest.skip("NO CHROMIUM FOUND, so the workflows are NOT TESTED: install it, or set CHROMIUM_PATH")
    base = tmp_path_factory.mktemp("server")
    install(base, narrow_standins, standins)
    with serving(comfyui, base, "--cpu") as (address, _), browsing(address) as page:
        yield Editor(page, base)
