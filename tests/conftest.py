import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of outside photos, format samples and reference results."""
    if not (folder := os.environ.get("EDGEINFER_TEST_DATA")):
        pytest.skip("EDGEINFER_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests' graphs out of the user's cache. Hub downloads are still shared."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEINFER_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
