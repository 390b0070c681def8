"""TLS to cameras. They sign their own certificates, so one is trusted on first use."""

import hashlib
import ssl
from collections.abc import Callable
from urllib.parse import urlsplit

from herdsight.video.readers.errors import CertificateChangedError
from herdsight_gallery.activity.streams import Camera

# Older firmware has only RSA key exchange or 1024-bit keys, which Python's defaults refuse.
_CIPHERS = "DEFAULT:@SECLEVEL=1"


class CertificatePin:
    """The SHA-256 fingerprint that a camera's host must present.

    Attributes:
        trusted: The camera's stored fingerprint or, without one, the first that was presented.
        rejected: The latest fingerprint, if it differed from `trusted`.
    """

    def __init__(
        self, camera: Camera, on_first_use: Callable[[str], object] = lambda fingerprint: None
    ) -> None:
        self.trusted: str | None = camera.certificate
        self.rejected: str | None = None
        self._host, self._on_first_use = urlsplit(camera.url or "").hostname, on_first_use

    def create_context(self) -> ssl.SSLContext:
        """Return a context whose sockets raise `CertificateChangedError` before any data is
        sent.
        """
        host, verify_certificate = self._host, self._verify_certificate

        class PinnedSocket(ssl.SSLSocket):
            def do_handshake(self, block: bool = False) -> None:
                super().do_handshake(block)
                if self.server_hostname == host:  # another host never gets the credentials
                    verify_certificate(self.getpeercert(binary_form=True) or b"")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_ciphers(_CIPHERS)
        context.sslsocket_class = PinnedSocket
        return context

    def _verify_certificate(self, certificate: bytes) -> None:
        fingerprint = hashlib.sha256(certificate).hexdigest()
        if self.trusted is None:
            self._on_first_use(fingerprint)
            self.trusted = fingerprint
        self.rejected = None if fingerprint == self.trusted else fingerprint
        if self.rejected:
            raise CertificateChangedError
