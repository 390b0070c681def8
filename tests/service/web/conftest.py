import pytest

from tests.support.browser import find_chromium


@pytest.fixture(autouse=True)
def _require_browser(require):
    require(find_chromium(), "no chromium or google-chrome on PATH")
