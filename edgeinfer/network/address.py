"""The URL of a camera or a receiver, split into what may be shown and what is secret."""

import hashlib
import os
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from edgeinfer.errors import ConfigError
from edgeinfer.network.tls import trusting
from edgeinfer.network.url_keys import has_token

LONGEST_URL = 8192
CAMERA_PROTOCOLS = ("rtsp", "http", "tcp")
_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443, "mqtt": 1883, "mqtts": 8883}
# Cameras take these in the query, and some in the path: /user=a_password=b_channel=1
_SECRET = re.compile(
    r"((?:user|usr|login|pas|pw|token|secret|key|auth|sig)[^=&;/?]*=)"
    r".*?(?=&|_(?:password|channel)=|$)",
    re.IGNORECASE,
)
_SEGMENT = re.compile(r"[^/?&;=]+")  # of the path, or a name or value in the query
_UNIFI_PORTS = (7441, 7447)
_UNIFI_KEY = re.compile(r"[0-9A-Za-z]{16}")


@dataclass(frozen=True)
class Address:
    """A checked URL. Its `str` and `repr` have only the scheme, the host and the port."""

    scheme: str
    host: str
    port: int
    url: str = field(repr=False)  # without the login, but its path or query may hold a secret
    login: tuple[str, str] | None = field(repr=False)

    @classmethod
    def parse(
        cls,
        url: str,
        username: str | None = None,
        password: str | None = None,
        *,
        protocols: Sequence[str] = CAMERA_PROTOCOLS,
    ) -> "Address":
        """Check a URL that has one of the `protocols`, or its secure form.

        `username` and `password` replace those in the URL. No `ConfigError` quotes the URL: in a
        malformed one, any part may be the password.
        """
        scheme, _, rest = str(url).strip().partition("://")
        starts = []
        for protocol in protocols:
            starts.append(f"{protocol}://")
            if f"{protocol}s" in _PORTS:
                starts.append(f"{protocol}s://")
        if f"{scheme.lower()}://" not in starts:
            raise ConfigError(f"the URL must start with {', '.join(starts[:-1])} or {starts[-1]}")
        if len(url) > LONGEST_URL:
            raise ConfigError(f"a URL may have up to {LONGEST_URL:,} characters")
        with suppress(ValueError):
            return cls._split(scheme.lower(), rest, username, password)
        raise ConfigError(
            "the URL needs a host and a valid port, and any @ / ? # % in its password, "
            "or @ # in its path, must be percent-encoded"
        )

    @classmethod
    def _split(
        cls, scheme: str, rest: str, username: str | None, password: str | None
    ) -> "Address":
        authority = re.split("[/?]", rest, maxsplit=1)[0]
        login, _, place = authority.rpartition("@")
        target = rest.removeprefix(authority)
        # A password with / ? or # in it is cut in two, and its first part would pass as the host.
        before_last_at = rest.rpartition("@")[0]
        if "#" in rest or ("@" in target and re.search("[:@]", before_last_at)):
            raise ValueError
        parts = urlsplit(f"//{place}")
        host = (parts.hostname or "").encode("idna").decode()
        if not host or not place.isprintable() or " " in host or parts.port == 0:
            raise ValueError
        if not place.isascii():
            place = f"{host}:{parts.port}" if parts.port else host
        url = f"{scheme}://{place}{quote(target, safe='%/:?=&;,+[]!$*()@')}"
        own_name, _, own_password = login.partition(":")
        username = username or unquote(own_name, errors="strict")
        password = password or unquote(own_password, errors="strict")
        f"{username}{password}".encode()  # an argument that is not UTF-8 cannot be sent
        port = parts.port or _PORTS.get(scheme)
        if port is None:
            raise ValueError
        has_login = bool(username or password)
        return cls(scheme, host, port, url, (username, password) if has_login else None)

    @property
    def is_secure(self) -> bool:
        return self.scheme.endswith("s")

    @property
    def secret_parameters(self) -> list[str]:
        """The parts of the path and the query that hold a login, such as `password=...`."""
        return [match[0] for match in _SECRET.finditer(self.target)]

    @property
    def shown(self) -> str:
        """The URL with its secrets masked, to name a camera. A receiver's path is too secret."""
        site = f"{self.scheme}://{urlsplit(self.url).netloc}"
        target = _SECRET.sub(r"\1***", self.url.removeprefix(site))
        return site + _SEGMENT.sub(lambda match: self._masked(match[0]), target)

    def _masked(self, segment: str) -> str:
        """A recorder's cameras may differ only in their keys, so a little of a hash is shown."""
        is_unifi_key = self.port in _UNIFI_PORTS and _UNIFI_KEY.fullmatch(segment)
        if is_unifi_key or has_token(unquote(segment)):
            return "***" + hashlib.sha256(segment.encode()).hexdigest()[:6]
        return segment

    @property
    def target(self) -> str:
        """The path and query, as a request line has them."""
        parts = urlsplit(self.url)
        path = parts.path or "/"
        return f"{path}?{parts.query}" if parts.query else path

    def with_login(self) -> str:
        """The whole URL, for a library that takes the login in no other way."""
        if self.login is None:
            return self.url
        login = ":".join(quote(part, safe="") for part in self.login)
        return self.url.replace("://", f"://{login}@", 1)

    def tls(self, ca: str | os.PathLike[str] | None) -> ssl.SSLContext | None:
        """For a secure scheme, a context that trusts `ca`, or else the system's authorities."""
        if not self.is_secure:
            if ca is not None:
                raise ConfigError(f"ca needs a URL that starts with {self.scheme}s://")
            return None
        return trusting(ca)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"
