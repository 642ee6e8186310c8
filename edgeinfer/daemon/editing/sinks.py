"""Connecting, trying, changing and removing the broker and webhooks."""

from typing import Literal

from anyio import to_thread
from msgspec.structs import asdict, replace

from edgeinfer.daemon.editing.choices import checked_name
from edgeinfer.daemon.editing.endpoints import Typed, endpoint
from edgeinfer.daemon.editing.revisions import check_revision
from edgeinfer.daemon.merge import file_sinks, sink_address, webhook_config
from edgeinfer.daemon.refusals import ConflictError, GoneError, LockedError
from edgeinfer.daemon.settings import BROKER, WEBHOOK, SinkSettings
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Setup
from edgeinfer.errors import ConfigError, EdgeInferError
from edgeinfer.sinks.delivery import cause_of
from edgeinfer.sinks.mqtt import try_broker
from edgeinfer.sinks.webhook import try_webhook

MOST_SINKS = 16  # that are added on the page
LONGEST_NAME = 72  # of a webhook, in bytes: percent-encoded, it names the spool's file

Kind = Literal["broker", "webhook"]


class TypedSink(Typed, kw_only=True):
    name: str | None = None  # of a webhook
    pictures: bool | None = None


def kind_of(key: str) -> Kind:
    return "broker" if key == BROKER else "webhook"


async def add_sink(site: Site, kind: Kind, typed: TypedSink) -> None:
    key = _key(kind, typed.name or "")
    settings = _settings(kind, typed, stored=None)
    await site.change(lambda setup: _put(site, setup, key, settings))


async def change_sink(site: Site, key: str, revision: str, typed: TypedSink) -> None:
    def change(setup: Setup) -> Setup:
        stored = _stored(site, setup, key)
        check_revision(_title(key), stored, revision)
        new_key = key if typed.name is None else _key(kind_of(key), typed.name)
        return _put(site, _without(setup, key), new_key, _settings(kind_of(key), typed, stored))

    await site.change(change)


async def remove_sink(site: Site, key: str, revision: str) -> str:
    """Give the token that undoes it."""
    removed: list[SinkSettings] = []

    def remove(setup: Setup) -> Setup:
        removed.append(_stored(site, setup, key))
        check_revision(_title(key), removed[0], revision)
        return _without(setup, key)

    await site.change(remove)
    return site.undo.offer(lambda: site.change(lambda setup: _put(site, setup, key, removed[0])))


async def try_sink(site: Site, kind: Kind, key: str | None, typed: TypedSink) -> None:
    """Send a test message to what was typed, for a new sink or in place of what `key` has."""
    stored = None if key is None else _stored(site, site.plan.setup, key)
    settings = _settings(kind, typed, stored)

    def send() -> None:
        if kind == "broker":
            try_broker(settings.url, settings.username, settings.password)
        else:
            try_webhook(settings.url, webhook_config(settings).headers, site.config.name)

    try:
        await to_thread.run_sync(send, abandon_on_cancel=True)
    except EdgeInferError:
        raise
    except Exception as error:
        raise ConfigError(cause_of(error)) from None


def _settings(kind: Kind, typed: TypedSink, stored: SinkSettings | None) -> SinkSettings:
    protocol = "mqtt" if kind == "broker" else "http"
    if stored and kind == "webhook" and typed.url == str(sink_address(stored.url)):
        typed = replace(typed, url=None)  # that is all which the page shows of it
    settings = SinkSettings(**asdict(endpoint(typed, stored, [protocol])))
    pictures = (stored or settings).pictures if typed.pictures is None else typed.pictures
    return replace(settings, pictures=pictures and kind == "broker")


def _key(kind: Kind, name: str) -> str:
    if kind == "broker":
        return BROKER
    name = checked_name(name, "webhook")
    if len(name.encode()) > LONGEST_NAME:
        raise ConfigError(f"a webhook's name may have up to {LONGEST_NAME} bytes")
    return WEBHOOK + name


def _title(key: str) -> str:
    return "the broker" if key == BROKER else f"the webhook {key.removeprefix(WEBHOOK)[:200]!r}"


def _stored(site: Site, setup: Setup, key: str) -> SinkSettings:
    if key in file_sinks(site.config):
        raise LockedError(f"{_title(key)} is set in the config file; change it there")
    if key not in setup.sinks:
        raise GoneError(f"{_title(key)} was renamed or removed")
    return setup.sinks[key]


def _put(site: Site, setup: Setup, key: str, settings: SinkSettings) -> Setup:
    if key in setup.sinks or key in file_sinks(site.config):
        raise ConflictError(f"{_title(key)} is set up already")
    if len(setup.sinks) >= MOST_SINKS:
        raise ConfigError(f"the page can add {MOST_SINKS} sinks; remove one first")
    return replace(setup, sinks=setup.sinks | {key: settings})


def _without(setup: Setup, key: str) -> Setup:
    return replace(setup, sinks={one: sink for one, sink in setup.sinks.items() if one != key})
