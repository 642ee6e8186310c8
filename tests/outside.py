"""Tests that need an outside program skip without it, but not in CI, which installs them all."""

import os

import pytest


def require(is_present, what):
    if not is_present:
        give_up = pytest.fail if os.environ.get("EDGEINFER_TEST_REQUIRE_ALL") else pytest.skip
        give_up(f"needs {what}")
