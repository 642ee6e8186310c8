"""A receiver's URL, taken apart so that its secrets cannot be shown by accident."""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias
from urllib.parse import unquote_to_bytes, urlsplit

from edgeinfer.errors import ConfigError

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = field(repr=False)
    query: str = field(repr=False)
    username: bytes = field(repr=False)
    password: bytes = field(repr=False)

    @staticmethod
    def parse(url: str, ports: Mapping[str, int]) -> "Address":
        """`ports` has the default port of each allowed scheme. No error quotes the URL."""
        kind = next(iter(ports))
        try:
            parts = urlsplit(url.strip())
            port, host = parts.port, (parts.hostname or "").encode("idna").decode()
            # These are signs of a password that was cut in two, part of which would pass as host.
            torn = "#" in url or ("@" in parts.netloc and "@" in parts.path + parts.query)
            sound = host and host.isprintable() and " " not in host and port != 0 and not torn
        except (ValueError, AttributeError, TypeError):
            sound = False
        if not sound or parts.scheme not in ports:
            raise ConfigError(
                f"the URL must be {kind}[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], "
                "with any @ # / ? % in the password percent-encoded"
            )
        login = (unquote_to_bytes(part or "") for part in (parts.username, parts.password))
        port = port or ports[parts.scheme]
        return Address(parts.scheme, host, port, parts.path, parts.query, *login)

    def tls(self, ca: PathLike | None) -> ssl.SSLContext | None:
        """For a secure scheme, a context that trusts `ca`, or else the system's authorities."""
        if not self.scheme.endswith("s"):
            if ca is not None:
                raise ConfigError(f"ca needs a URL that starts with {self.scheme}s://")
            return None
        try:
            return ssl.create_default_context(cafile=ca)
        except OSError as error:
            raise ConfigError(f"{ca}: not a usable CA certificate: {error.strerror}") from None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"
