"""Basic and Digest logins (RFC 7617 and 7616), for HTTP and RTSP alike.

httpx's Digest does not serve here: it lacks SHA-512-256, reads only the first challenge, and cannot
sign an RTSP URL. Headers are Latin-1 text, so that each of their bytes is hashed as it came.
"""

import hashlib
import re
import secrets
from base64 import b64encode
from collections.abc import Iterable
from typing import NamedTuple
from urllib.request import parse_http_list

_HASHES = {
    "MD5": "md5",
    "SHA": "sha1",
    "SHA-256": "sha256",
    "SHA-512": "sha512",
    "SHA-512-256": "sha512_256",
}
_SCHEME = re.compile(r"([\w-]+)(?:\s+(?![\s=])|$)")


class Challenge(NamedTuple):
    """One way to log in that a server offers. The scheme and the fields' names are lower case."""

    scheme: str
    fields: dict[str, str]

    @property
    def algorithm(self) -> str:
        return self.fields.get("algorithm", "MD5").upper()

    @property
    def hash_name(self) -> str | None:
        return _HASHES.get(self.algorithm.removesuffix("-SESS"))

    @property
    def is_stale(self) -> bool:
        """Whether only the nonce of the last login was refused, and not its password."""
        return self.fields.get("stale", "").lower() == "true"

    def __str__(self) -> str:
        if self.scheme != "digest":
            return self.scheme.capitalize()
        return f"Digest with {self.algorithm if 'nonce' in self.fields else 'no nonce'}"


def parse_challenges(headers: Iterable[str]) -> list[Challenge]:
    """Those of all `WWW-Authenticate` headers, each of which may hold several."""
    challenges = []
    for header in headers:
        for item in parse_http_list(header):
            scheme = _SCHEME.match(item)
            if scheme:
                challenges.append(Challenge(scheme[1].lower(), {}))
            name, _, value = item[scheme.end() if scheme else 0 :].partition("=")
            if challenges and name:
                value = value.strip().removeprefix('"').removesuffix('"')
                challenges[-1].fields[name.strip().lower()] = value
    return challenges


def best_challenge(challenges: list[Challenge]) -> Challenge | None:
    """The first Digest that can be answered, or else Basic."""
    digests = [
        c for c in challenges if c.scheme == "digest" and c.hash_name and "nonce" in c.fields
    ]
    basics = [challenge for challenge in challenges if challenge.scheme == "basic"]
    return next(iter(digests + basics), None)


class Signer:
    """Answers one challenge, for one request after another."""

    def __init__(self, challenge: Challenge, username: str, password: str) -> None:
        self._challenge = challenge
        self._username = username.encode().decode("latin-1")
        self._password = password.encode().decode("latin-1")
        self._count = 0

    def authorization(self, method: str, uri: str) -> str:
        """The `Authorization` header for a request without a body."""
        if self._challenge.scheme == "basic":
            login = f"{self._username}:{self._password}".encode("latin-1")
            return f"Basic {b64encode(login).decode()}"
        offer = self._challenge.fields
        realm = offer.get("realm", "")
        nonce = offer["nonce"]
        qops = re.findall(r"auth(?:-int)?", offer.get("qop", "").lower())
        is_session = self._challenge.algorithm.endswith("-SESS")
        cnonce = secrets.token_hex(8)
        self._count += 1

        quoted = {"username": self._username, "realm": realm, "nonce": nonce, "uri": uri}
        bare = {"algorithm": offer["algorithm"]} if "algorithm" in offer else {}
        secret = self._hash(self._username, realm, self._password)
        if is_session:
            secret = self._hash(secret, nonce, cnonce)
        if qops:
            qop = "auth" if "auth" in qops else "auth-int"
            body = [self._hash("")] if qop == "auth-int" else []
            count = f"{self._count:08x}"
            request = self._hash(method, uri, *body)
            quoted["response"] = self._hash(secret, nonce, count, cnonce, qop, request)
            bare |= {"qop": qop, "nc": count}
        else:
            quoted["response"] = self._hash(secret, nonce, self._hash(method, uri))
        if qops or is_session:
            quoted["cnonce"] = cnonce
        if "opaque" in offer:
            quoted["opaque"] = offer["opaque"]
        fields = {name: _quote(value) for name, value in quoted.items()} | bare
        return "Digest " + ", ".join(f"{name}={value}" for name, value in fields.items())

    def _hash(self, *parts: str) -> str:
        assert self._challenge.hash_name
        return hashlib.new(self._challenge.hash_name, ":".join(parts).encode("latin-1")).hexdigest()


def _quote(text: str) -> str:
    escaped = re.sub(r'(["\\])', r"\\\1", re.sub(r"[\r\n]", " ", text))
    return f'"{escaped}"'
