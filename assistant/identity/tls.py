"""The server's TLS credentials, and the names on a client's certificate."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from assistant.config.identity import TlsSettings
from assistant.errors import SetupError

T = TypeVar("T")


def server_credentials(tls: TlsSettings) -> grpc.ServerCredentials:
    # gRPC reports every error in these files as a failure to bind, so they are checked here.
    chain, certificates = _read(tls.certificate, "certificate", x509.load_pem_x509_certificates)
    key, private = _read(tls.key, "key", lambda pem: load_pem_private_key(pem, password=None))
    if private.public_key() != certificates[0].public_key():
        raise SetupError(f"identity.tls.key ({tls.key}) is not the key of the first certificate in {tls.certificate}.")
    authority = _read(tls.client_ca, "client_ca", x509.load_pem_x509_certificates)[0] if tls.client_ca else None
    return grpc.ssl_server_credentials([(key, chain)], authority, require_client_auth=authority is not None)


@lru_cache(maxsize=1024)
def certificate_names(pem: bytes) -> tuple[str, ...]:
    """The URI and DNS alternative names. As in TLS, the common name counts only where there are none."""
    certificate = x509.load_pem_x509_certificate(pem)
    names: list[str] = []
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names += extension.value.get_values_for_type(x509.UniformResourceIdentifier)
            names += extension.value.get_values_for_type(x509.DNSName)
    common = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return tuple(names or (str(attribute.value) for attribute in common))


def _read(path: Path, setting: str, parse: Callable[[bytes], T]) -> tuple[bytes, T]:
    try:
        pem = path.read_bytes()
        return pem, parse(pem)
    except OSError as error:
        raise SetupError(f"Cannot read identity.tls.{setting} ({path}): {error.strerror}.") from None
    except (ValueError, TypeError):
        raise SetupError(f"identity.tls.{setting} ({path}) must be a PEM file with no passphrase.") from None
