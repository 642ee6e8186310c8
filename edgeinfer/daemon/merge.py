"""The page's cameras and sinks as tables of the config, beside those of the file."""

from base64 import b64encode
from dataclasses import replace

from msgspec import structs

from edgeinfer.daemon.config.mistakes import Mistakes
from edgeinfer.daemon.config.schema import CameraConfig, Config, MqttConfig, WebhookConfig
from edgeinfer.daemon.renames import digest_of
from edgeinfer.daemon.settings import BROKER, WEBHOOK, CameraSettings, SinkSettings
from edgeinfer.daemon.state import Setup
from edgeinfer.network.address import Address


def camera_config(camera: CameraSettings) -> CameraConfig:
    return CameraConfig(
        source=camera.url,
        username=camera.username,
        password=camera.password,
        fingerprint=camera.fingerprint,
        fps=camera.fps,
        gate=True,
    )


def broker_config(sink: SinkSettings) -> MqttConfig:
    return MqttConfig(
        url=sink.url, username=sink.username, password=sink.password, pictures=sink.pictures
    )


def webhook_config(sink: SinkSettings) -> WebhookConfig:
    """A password without a user name is a token."""
    headers = {}
    if sink.username:
        login = b64encode(f"{sink.username}:{sink.password or ''}".encode())
        headers["Authorization"] = f"Basic {login.decode()}"
    elif sink.password:
        headers["Authorization"] = f"Bearer {sink.password}"
    return WebhookConfig(url=sink.url, headers=headers)


def with_page_sinks(config: Config, setup: Setup) -> Config:
    broker = config.mqtt
    webhooks = dict(config.webhooks)
    for key, sink in setup.sinks.items():
        if key == BROKER:
            broker = broker_config(sink)
        else:
            webhooks[key.removeprefix(WEBHOOK)] = webhook_config(sink)
    return replace(config, mqtt=broker, webhooks=webhooks)


def file_sinks(config: Config) -> dict[str, MqttConfig | WebhookConfig]:
    sinks: dict[str, MqttConfig | WebhookConfig] = {BROKER: config.mqtt} if config.mqtt else {}
    return sinks | {WEBHOOK + name: webhook for name, webhook in config.webhooks.items()}


def yield_to_file(setup: Setup, config: Config, mistakes: Mistakes) -> Setup:
    """`setup` without what the file has taken over, as an exported one does.

    The same name for another address is a mistake, since one of the two would be lost.
    """
    clash = "the page has set up another address under this name; rename or remove one of them"
    for name, camera in config.cameras.items():
        state = setup.of(name)
        if state.settings:
            with mistakes.at(f"cameras.{name}"):
                if digest_of(state.settings.url) != digest_of(camera.source):
                    mistakes.add(f"cameras.{name}", clash)
            setup = setup.with_camera(name, structs.replace(state, settings=None))
    sinks = dict(setup.sinks)
    for key, written in file_sinks(config).items():
        if key in sinks:
            with mistakes.at(key):
                if sink_address(sinks.pop(key).url).url != sink_address(written.url).url:
                    mistakes.add(key, clash)
    return structs.replace(setup, sinks=sinks)


def sink_address(url: str, username: str | None = None, password: str | None = None) -> Address:
    return Address.parse(url, username, password, protocols=("mqtt", "http"))
