"""A camera's own certificate is trusted by its fingerprint, and by nothing less."""

import ssl
import subprocess

import pytest

import edgeinfer as ei
from edgeinfer.daemon.config.load import load_config
from edgeinfer.network.address import Address
from tests.broker import certificate, program
from tests.servers import MediaMtx, Publisher
from tests.sources.guarded import Guard, server_tls, web_camera

LOGIN = {"username": "me", "password": "sésame"}
ANOTHER = "ab" * 32


def openssl(*arguments):
    command = [program("openssl"), *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def factory(tmp_path):
    """A certificate that does not name `localhost`, its key, and its fingerprint."""
    cert, key = certificate(tmp_path)
    shown = openssl("x509", "-in", cert, "-noout", "-fingerprint", "-sha256")
    return cert, key, shown.partition("=")[2]


@pytest.fixture
def https(factory):
    guard = Guard('Basic realm="cam"')
    with web_camera(guard, tls=server_tls(*factory[:2])) as url:
        yield url.replace("127.0.0.1", "localhost"), guard


def test_https(https, factory, follow):
    url, guard = https
    fingerprint = factory[2]
    for given in None, ANOTHER:
        cause = follow(ei.camera(url, fingerprint=given, **LOGIN)).status().cause
        assert f"Its fingerprint is {fingerprint}" in cause
        assert "--fingerprint" in cause
    assert guard.requests == 0
    for given in fingerprint.replace(":", "").lower(), f"sha256 Fingerprint={fingerprint}":
        assert follow(ei.camera(url, fingerprint=given, **LOGIN)).status().online
    assert follow(ei.camera(url, options={"tls_verify": "0"}, **LOGIN)).status().online


def test_rtsps(factory, follow, ramp):
    *files, fingerprint = factory
    with (
        MediaMtx(("me", "sésame"), tls=files) as server,
        Publisher(server.url(), ramp(key_every=5)),
    ):
        url = server.secure_url().replace("127.0.0.1", "localhost")
        for given in None, ANOTHER:
            assert fingerprint in follow(ei.camera(url, fingerprint=given, **LOGIN)).status().cause
        watching = follow(ei.camera(url, fingerprint=fingerprint, **LOGIN))
        assert watching.status().cause is None
        assert [watching.next().picture.size for _ in range(10)] == [(64, 64)] * 10
        watching.stop()


def test_the_command_line_and_init(https, factory, cli, color_model, tmp_path):
    url = https[0].replace("//", "//me:s%C3%A9same@")
    trust = "--fingerprint", factory[2]
    assert cli("watch", url, "-m", color_model, "--limit", "1", *trust).code == 0
    assert cli("init", url, "--folder", tmp_path / "site", *trust).code == 0
    config = load_config(tmp_path / "site" / "edgeinfer.toml")
    assert config.cameras["camera1"].fingerprint == factory[2]


@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("http://camera/", {"fingerprint": ANOTHER}),
        ("rtsp://camera/", {"fingerprint": ANOTHER}),
        (0, {"fingerprint": ANOTHER}),
        ("https://camera/", {"fingerprint": "ab" * 20}),
        ("https://camera/", {"fingerprint": ANOTHER, "options": {"tls_verify": "0"}}),
        ("https://camera/", {"options": {"tls_verify": "never"}}),
        ("https://camera/", {"options": {"ca_file": "missing.pem"}}),
        ("rtsp://camera/", {"options": {"ca_file": "ca.pem"}}),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(source, settings):
    with pytest.raises(ei.ConfigError):
        ei.camera(source, **settings)


def test_only_the_users_own_authority_is_spared_the_strict_checks(factory, monkeypatch):
    create = ssl.create_default_context

    def as_in_python_3_13(**arguments):
        context = create(**arguments)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    broker = Address.parse("mqtts://broker", protocols=["mqtt"])
    assert broker.tls(None).verify_flags & ssl.VERIFY_X509_STRICT
    assert not broker.tls(factory[0]).verify_flags & ssl.VERIFY_X509_STRICT
    assert broker.tls(factory[0]).check_hostname


@pytest.mark.parametrize("url", ["https://camera/", "tcp://camera:1"])
def test_an_option_that_nothing_reads_gets_a_warning(url, caplog):
    ei.camera(url, options={"rtsp_transport": "udp"})
    assert "has no effect" in caplog.text
    assert "rtsp_transport" in caplog.text
