"""The tables of the config. Equal tables mean that a reload has nothing to restart."""

import os
import re
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, TypeGuard

import platformdirs
from msgspec import Meta

from edgeinfer.errors import ConfigError
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.pipeline.spec import (
    LOCATION,
    SECRET,
    Count,
    InferenceSpec,
    Location,
    ModelSpec,
    Positive,
    RegionSpec,
    SourceSpec,
    StepsSpec,
    Text,
    check_find,
)

CONFIG_VERSION = 1


def is_file_source(source: object) -> TypeGuard[str]:
    """Whether it can only be a folder or a video: not a URL, even a mistyped one, or a device."""
    form = r"(?!/dev/|\d+$)([A-Za-z]:)?[^:@=]+"
    return isinstance(source, str) and bool(re.fullmatch(form, source))


def default_state_folder() -> Path:
    """The folder that systemd names, or else the user's."""
    return Path(os.environ.get("STATE_DIRECTORY") or platformdirs.user_state_dir("edgeinfer"))


@dataclass(frozen=True, kw_only=True)
class Secret:
    """`{ env = "NAME" }` or `{ file = "PATH" }`. Reading the config puts the text in its place."""

    env: str | None = None
    file: Path | None = None

    def reveal(self) -> str:
        if self.env and not self.file:
            if self.env not in os.environ:
                raise ConfigError(f"the environment variable {self.env} is not set")
            return os.environ[self.env]
        if self.env or not self.file:
            raise ConfigError('a secret is either { env = "NAME" } or { file = "PATH" }')
        try:
            return self.file.read_text(encoding="utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise ConfigError(f"{self.file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{self.file}: not UTF-8 text") from None


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 8420
    tls_cert: Path | None = None
    tls_key: Path | None = None
    state: Path = field(default_factory=default_state_folder)
    drain: Positive = 10.0  # seconds that a stop gives to requests under way


@dataclass(frozen=True, kw_only=True)
class ModelConfig(ModelSpec, InferenceSpec):
    name: str | None = None
    top: Count = 5
    # Nobody is there to restart a daemon, so it recovers by default.
    cpu_fallback: bool = True
    isolate: bool | None = None  # on an accelerator

    @property
    def served_as(self) -> str:
        """Its name, or else a file's stem or the part of a hub name after the slash."""
        if self.name:
            return self.name
        path = Path(self.model)
        is_file = path.is_absolute() or path.suffix.lower() == ".onnx" or path.is_file()
        return path.stem if is_file else path.name


@dataclass(frozen=True, kw_only=True)
class RegionConfig(RegionSpec):
    model: Location | None = None
    on: str | None = None  # the label for which its binary sensor is on
    find: Location | None = None  # in place of the camera's; empty for none

    def __post_init__(self) -> None:
        super().__post_init__()
        check_find(self.find)


@dataclass(frozen=True, kw_only=True)
class CameraConfig(SourceSpec, StepsSpec):
    source: Annotated[str | int, SECRET, LOCATION]
    enabled: bool = True
    model: Location | None = None
    on: str | None = None  # for the whole picture, and for each region that has this label
    regions: dict[str, RegionConfig] = field(default_factory=dict)
    fps: Positive = 5.0  # since cameras share the machine
    changes: bool = field(
        default=False, init=False
    )  # no key: it is what a camera without visits gives

    def find_of(self, region: str | None) -> str | None:
        own = self.regions[region].find if region in self.regions else None
        return self.find if own is None else own or None


@dataclass(frozen=True, kw_only=True)
class MqttConfig:
    url: Text
    username: Text | None = None
    password: Text | None = None
    ca: Path | None = None
    discovery: str = "homeassistant"
    pictures: bool = False
    commands: bool = False
    spool: bool = True


@dataclass(frozen=True, kw_only=True)
class WebhookConfig:
    url: Text
    headers: dict[str, Text] = field(default_factory=dict)
    ca: Path | None = None
    spool: bool = True


@dataclass(frozen=True, kw_only=True)
class SnapshotsConfig:
    folder: Path | None = None  # by default in the state folder
    max_bytes: Count = 500_000_000


@dataclass(frozen=True, kw_only=True)
class HistoryConfig:
    days: Positive = 30.0
    max_bytes: Count = 500_000_000


@dataclass(frozen=True, kw_only=True)
class PageConfig:
    locked: bool = False  # nothing can be changed on it


@dataclass(frozen=True, kw_only=True)
class Config:
    version: Annotated[int, Meta(ge=1, le=CONFIG_VERSION)] = CONFIG_VERSION
    name: str = field(default_factory=socket.gethostname)
    server: ServerConfig = field(default_factory=ServerConfig)
    models: tuple[ModelConfig, ...] = ()
    cameras: dict[str, CameraConfig] = field(default_factory=dict)
    mqtt: MqttConfig | None = None
    webhooks: dict[str, WebhookConfig] = field(default_factory=dict)
    snapshots: SnapshotsConfig | None = None
    history: HistoryConfig = field(default_factory=HistoryConfig)
    page: PageConfig = field(default_factory=PageConfig)

    @property
    def default_model(self) -> str:
        return self.models[0].served_as if self.models else DEFAULT_MODEL

    def model_of(self, camera: CameraConfig) -> str | None:
        """None if each of its regions has its own, so that no other needs loading."""
        if camera.model:
            return camera.model
        have_their_own = all(region.model for region in camera.regions.values())
        if camera.regions and have_their_own and not camera.whole:
            return None
        return self.default_model
