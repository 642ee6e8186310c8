"""The page's cameras and sinks as tables of the config, beside those of the file."""

from base64 import b64encode
from dataclasses import replace

from edgeinfer.daemon.config.mistakes import Mistakes
from edgeinfer.daemon.config.schema import CameraConfig, Config, MqttConfig, WebhookConfig
from edgeinfer.daemon.renames import digest_of
from edgeinfer.daemon.settings import BROKER, WEBHOOK, CameraSettings, SinkSettings
from edgeinfer.daemon.state import Setup
from edgeinfer.errors import ConfigError
from edgeinfer.network.address import Address


def camera_config(camera: CameraSettings) -> CameraConfig:
    return CameraConfig(
        source=camera.url,
        username=camera.username,
        password=camera.password,
        fingerprint=camera.fingerprint,
        fps=camera.fps,
        gate=True,
        patience=camera.patience,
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
    """Under a name that both have, the file's sink stands in for the page's."""
    broker = config.mqtt
    webhooks = dict(config.webhooks)
    for key, sink in setup.sinks.items():
        if key == BROKER:
            broker = broker or broker_config(sink)
        else:
            webhooks.setdefault(key.removeprefix(WEBHOOK), webhook_config(sink))
    return replace(config, mqtt=broker, webhooks=webhooks)


def file_sinks(config: Config) -> dict[str, MqttConfig | WebhookConfig]:
    sinks: dict[str, MqttConfig | WebhookConfig] = {BROKER: config.mqtt} if config.mqtt else {}
    return sinks | {WEBHOOK + name: webhook for name, webhook in config.webhooks.items()}


def check_names(setup: Setup, config: Config, mistakes: Mistakes) -> None:
    """A camera of the file may stand in for the page's own, as an exported one does.

    Another camera that happens to get its name must not inherit its teaching, and silence it.
    """
    for name, camera in config.cameras.items():
        state = setup.of(name)
        if state.settings and not state.is_in_file:
            with mistakes.at(f"cameras.{name}"):
                if digest_of(state.settings.url) != digest_of(camera.source):
                    raise ConfigError(
                        "the page has another camera of this name; rename one of them"
                    )


def sink_address(url: str, username: str | None = None, password: str | None = None) -> Address:
    return Address.parse(url, username, password, protocols=("mqtt", "http"))
