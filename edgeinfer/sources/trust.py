"""Which certificate a camera may show, and what is said of one that is refused."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from edgeinfer.errors import ConfigError
from edgeinfer.network.address import Address
from edgeinfer.network.sockets import StoppableSocket
from edgeinfer.network.tls import PinnedContext, parse_fingerprint, trusting
from edgeinfer.sources.live import OfflineError
from edgeinfer.stream import stopping

TLS_OPTIONS = ("tls_verify", "ca_file")  # FFmpeg's names
_RTSPS_OPTIONS = ("cafile", "cert_file", "key_file", "verifyhost")  # which only FFmpeg reads


def camera_tls(
    address: Address, fingerprint: str | None, options: Mapping[str, str]
) -> ssl.SSLContext | None:
    """A context for what the user has chosen to trust, or None for the system's authorities."""
    chosen = [name for name in TLS_OPTIONS + _RTSPS_OPTIONS if name in options]
    if fingerprint is not None:
        if not address.is_secure:
            raise ConfigError("a fingerprint needs a URL that starts with https:// or rtsps://")
        if chosen:
            raise ConfigError(f"give either a fingerprint or the option {chosen[0]}, not both")
        return PinnedContext.to(parse_fingerprint(fingerprint))
    if chosen and address.scheme in ("rtsp", "tcp"):  # http may be sent on to https
        raise ConfigError(
            f"the option {chosen[0]} needs a URL that starts with https:// or rtsps://"
        )
    verify = str(options.get("tls_verify", "1")).lower()
    if verify not in ("0", "false", "1", "true"):
        raise ConfigError(f"the option tls_verify is 0 or 1, not {verify!r}")
    if verify in ("0", "false"):
        return PinnedContext.to(None)
    return trusting(options["ca_file"]) if "ca_file" in options else None


@contextmanager
def naming_the_certificate(host: str, port: int, timeout: float) -> Iterator[None]:
    """Turns the refusal of that server's certificate into a cause that says how to trust it."""
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        with StoppableSocket(host, port, timeout, stopping(), PinnedContext.to(None)) as socket:
            fingerprint = socket.fingerprint
        raise OfflineError.for_the_user(
            f"the certificate is not trusted ({error.verify_message.rstrip('.')}). "
            f"Its fingerprint is {fingerprint}. If that is the camera's own, trust it on the page, "
            "or give it as --fingerprint or as the camera's fingerprint setting"
        ) from None
