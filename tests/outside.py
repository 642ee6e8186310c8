"""Tests that need an outside program skip without it, but not in CI, which installs them all."""

import os
from unittest import SkipTest  # which pytest and the benchmark both understand


def require(is_present, what):
    if not is_present:
        give_up = AssertionError if os.environ.get("EDGEINFER_TEST_REQUIRE_ALL") else SkipTest
        raise give_up(f"needs {what}")
