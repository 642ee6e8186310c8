"""Whom to trust: authorities, or one certificate that is known by its fingerprint."""

import hashlib
import os
import re
import ssl
from typing import Self

from edgeinfer.errors import ConfigError


def trusting(ca: str | os.PathLike[str] | None) -> ssl.SSLContext:
    """A context that trusts `ca`, or else the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise ConfigError(f"{ca}: not a usable CA certificate: {error.strerror}") from None
    if ca is not None or "SSL_CERT_FILE" in os.environ:
        # From Python 3.13 on, this refuses a home-made CA that has no key-usage extension.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class PinnedContext(ssl.SSLContext):
    """Asks no authority. `StoppableSocket` checks the fingerprint before it sends anything."""

    fingerprint: str | None

    @classmethod
    def to(cls, fingerprint: str | None) -> Self:
        """Without a fingerprint, any certificate will do."""
        context = cls(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.fingerprint = fingerprint
        return context

    def check(self, fingerprint: str) -> None:
        if self.fingerprint not in (None, fingerprint):
            error = ssl.SSLCertVerificationError()
            error.verify_message = "it is not the one whose fingerprint was given"
            raise error


def fingerprint_of(certificate: bytes) -> str:
    """Its SHA-256, as OpenSSL shows it."""
    return hashlib.sha256(certificate).digest().hex(":").upper()


def parse_fingerprint(text: str) -> str:
    """From the forms in which browsers and OpenSSL show one."""
    digits = re.sub(r"^\s*sha-?256( fingerprint)?|[\s:=]", "", text.lower())
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ConfigError("a fingerprint is the certificate's SHA-256: 32 pairs of hex digits")
    return bytes.fromhex(digits).hex(":").upper()
