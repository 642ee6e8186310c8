"""The page in a real Chromium, as a user would use it."""

from tests.daemon.browser import check_screen, sign_in
from tests.daemon.running import Daemon


def test_the_shell_fits_and_is_accessible(page, tmp_path):
    with Daemon(tmp_path) as daemon:
        sign_in(page, daemon, "#/try")
        check_screen(page, "shell")
