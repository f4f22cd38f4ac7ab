import shutil

import pytest
from playwright.sync_api import Error, sync_playwright

NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        try:
            chromium = playwright.chromium.launch(
                executable_path=path, args=[NO_OTHER_HOSTS, "--disable-gpu"]
            )
        except Error:
            if path:
                raise
            pytest.skip("Chromium is not installed")
        yield chromium
        chromium.close()
