import pytest

from edgeinfer.testing import LoopbackCamera
from tests.daemon.browser import page  # noqa: F401
from tests.daemon.in_process import RED


@pytest.fixture
def camera():
    with LoopbackCamera(RED) as camera:
        yield camera
