"""TLS verification for webhooks and brokers."""

import ssl
from pathlib import Path

import httpx

_UNTRUSTED_MESSAGE = "its certificate is not trusted: for a private CA, set ca_file"


def create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trust the public CAs, the system's, and those in `ca_file`."""
    context = httpx.create_ssl_context(trust_env=False)
    context.load_default_certs()
    if ca_file:
        context.load_verify_locations(ca_file)
    return context


def describe_certificate_error(error: BaseException | None) -> str | None:
    while error:
        if isinstance(error, ssl.SSLCertVerificationError):
            return f"{_UNTRUSTED_MESSAGE} ({error.verify_message})"
        error = error.__cause__ or error.__context__
    return None
