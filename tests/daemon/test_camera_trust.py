"""A camera's certificate and its decoder, on the page and in the status."""

import json

from playwright.sync_api import expect

from tests.broker import certificate
from tests.daemon.browser import check_screen, sign_in
from tests.daemon.client import ask
from tests.daemon.running import Daemon
from tests.daemon.test_page_setup import CONFIG, control, preview, problem, stored, type_in
from tests.servers import wait_until
from tests.sources.guarded import Guard, server_tls, web_camera
from tests.sources.test_transports import live, sending


def camera_status(daemon, name):
    return ask(daemon, "/v1/status").json["cameras"].get(name, {})


def test_one_press_trusts_a_certificate_for_that_host(page, tmp_path, color_model):
    guard = Guard()
    with (
        web_camera(guard, tls=server_tls(*certificate(tmp_path))) as url,
        Daemon(tmp_path, CONFIG) as site,
    ):
        sign_in(page, site, "#/add")
        type_in(page, address=url, user_name="me", password=guard.password)
        control(page, "Show a picture").click()
        expect(problem(page)).to_contain_text("Its fingerprint is")
        shown = problem(page).inner_text()
        check_screen(page, "add-untrusted")
        assert guard.requests == 0
        control(page, "Trust this certificate").click()
        expect(preview(page)).to_be_visible()
        control(page, "Save").click()
        wait_until(lambda: camera_status(site, "camera1").get("state") == "online")

        def fingerprint_after(**fields):
            fields |= {"camera": "camera1", "name": "camera1"}
            fields["revision"] = stored(site, "cameras")["camera1"]["revision"]
            assert ask(site, "/page/cameras", json.dumps(fields), method="PUT").status == 200
            return stored(site, "cameras")["camera1"]["fingerprint"]

        assert fingerprint_after(url=f"{url}other") in shown
        assert b"fingerprint = " in ask(site, "/page/export").body
        assert fingerprint_after(url=url.replace("127.0.0.1", "localhost"), password="") is None


def test_the_status_names_the_decoder(tmp_path, color_model):
    with sending(lambda: live("h264")) as port:
        config = f'{CONFIG}cameras.gate.source = "tcp://127.0.0.1:{port}"\n'
        with Daemon(tmp_path, config) as site:
            wait_until(lambda: camera_status(site, "gate").get("state") == "online")
            assert camera_status(site, "gate")["decoder"] == "h264 (software)"


def test_key_frames_that_are_too_far_apart_get_a_hint(page, tmp_path, color_model):
    with sending(lambda: live("h264", key_every=250)) as port:
        camera = f'source = "tcp://127.0.0.1:{port}", gate = true, patience = 0.5'
        with Daemon(tmp_path, f"{CONFIG}cameras.gate = {{ {camera} }}\n") as site:
            assert "I-frame interval" in wait_until(lambda: camera_status(site, "gate").get("hint"))
            sign_in(page, site, "#/camera?name=gate")
            expect(page.get_by_text("I-frame interval")).to_be_visible()
            check_screen(page, "hint")
