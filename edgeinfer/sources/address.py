"""A camera's URL, split into what may be shown and what is secret."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit

from edgeinfer.errors import ConfigError

_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}
# Cameras take these in the query, and some in the path: /user=a_password=b_channel=1
_SECRET = re.compile(
    r"((?:user|usr|pass|pw|token|secret|key|auth|sig)[a-z0-9_-]*=).*?(?=&|_(?:password|channel)=|$)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    shown: str
    url: str = field(repr=False)  # without the login, but its query may hold a password
    login: tuple[str, str] | None = field(repr=False)

    @classmethod
    def parse(cls, url: str, username: str | None, password: str | None) -> "Address":
        """No error quotes the URL: in a malformed one, any part may be the password."""
        scheme, _, rest = url.strip().partition("://")
        if (scheme := scheme.lower()) not in _PORTS:
            raise ConfigError("a camera's URL starts with rtsp://, rtsps://, http:// or https://")
        login, _, rest = rest.rpartition("@")
        place = _place(rest)
        if place is None or re.search("[/?#]", login) or "#" in rest:
            raise ConfigError(
                "a camera's URL needs a host and a valid port, and any @ / ? # in its password or "
                "path must be percent-encoded; or give username and password separately"
            )
        url = f"{scheme}://{quote(rest, safe='%/:?=&;,+[]!$*()')}"
        own_name, _, own_password = map(unquote, login.partition(":"))
        username, password = username or own_name, password or own_password
        return cls(
            scheme,
            place[0],
            place[1] or _PORTS[scheme],
            _SECRET.sub(r"\1***", url),
            url,
            (username, password) if username or password else None,
        )

    def with_login(self) -> str:
        if self.login is None:
            return self.url
        login = ":".join(quote(part, safe="") for part in self.login)
        return self.url.replace("://", f"://{login}@", 1)


def _place(rest: str) -> tuple[str, int | None] | None:
    try:
        parts = urlsplit(f"//{rest}")
        return (parts.hostname, parts.port) if parts.hostname else None
    except ValueError:
        return None
