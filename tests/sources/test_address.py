from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.errors import ConfigError
from edgeinfer.sources.address import LONGEST_URL, Address

signs = st.lists(st.sampled_from([*"@:/?#%&=[]\\ \t\n.1é℀\udc80", "%ff", "%40", "::1"]), max_size=5)
signs = signs.map("".join)


@given(signs, signs, signs, st.sampled_from(["cam", "cam:81/a?b=c", "[::1]/a"]))
def test_a_raw_password_is_refused_or_hidden(name, before, after, place):
    try:
        address = Address.parse(f"rtsp://me{name}:{before}hunter2{after}@{place}")
    except ConfigError as error:
        shown = f"{error} {error.__context__}"
    else:
        shown = f"{address} {address!r} {address.shown} {address.url}"
    assert "hunter2" not in shown


@given(signs, signs, signs)
def test_a_url_is_refused_or_can_be_sent(first, second, third):
    with suppress(ConfigError):
        address = Address.parse(f"http://{first}cam{second}/{third}")
        sent = address.with_login()
        assert sent.isascii()
        assert sent.isprintable()
        assert " " not in sent
        assert urlsplit(sent).hostname == address.host
        assert Address.parse(sent) == address


@pytest.mark.parametrize("name", ["loginpas", "loginuse", "auth.basic", "user[pin]", "PWD"])
def test_secret_parameters_are_hidden(name):
    assert Address.parse(f"http://cam/a?{name}=x&n=1").shown == f"http://cam/a?{name}=***&n=1"


def test_an_at_sign_may_be_in_a_path_that_cannot_be_a_password():
    assert Address.parse("https://host/hook/a@b?c").target == "/hook/a@b?c"
    with pytest.raises(ConfigError, match="percent-encoded"):
        Address.parse("https://me:12/hunter2@host")


def test_a_long_url_is_refused():
    with pytest.raises(ConfigError, match="8,192"):
        Address.parse("rtsp://cam/" + "a" * LONGEST_URL)
