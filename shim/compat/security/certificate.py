"""The certificates of the senders that a worker trusts."""

import glob
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import HashAlgorithm
from kombu.utils.encoding import bytes_to_str, ensure_bytes

from shim.compat.exceptions import SecurityError
from shim.compat.security.utils import padding, reraise_errors

__all__ = ["CertStore", "Certificate", "FSCertStore"]


class Certificate:
    def __init__(self, cert: str | bytes) -> None:
        with reraise_errors("The certificate is not valid PEM: {0}"):
            self._certificate = x509.load_pem_x509_certificate(ensure_bytes(cert))
        key = self._certificate.public_key()
        if not isinstance(key, RSAPublicKey):
            raise SecurityError("The certificate does not hold an RSA key, and signing needs one.")
        self._key = key

    def has_expired(self) -> bool:
        return self._certificate.not_valid_after_utc <= datetime.now(UTC)

    def get_pubkey(self) -> RSAPublicKey:
        return self._key

    def get_serial_number(self) -> int:
        return self._certificate.serial_number

    def get_issuer(self) -> str:
        return " ".join(bytes_to_str(part.value) for part in self._certificate.issuer)

    def get_id(self) -> str:
        return f"{self.get_issuer()} {self.get_serial_number()}"

    def verify(self, data: str | bytes, signature: bytes, digest: HashAlgorithm) -> None:
        with reraise_errors("The signature does not match the message."):
            self._key.verify(signature, ensure_bytes(data), padding(digest), digest)


class CertStore:
    def __init__(self) -> None:
        self._by_id: dict[str, Certificate] = {}

    def itercerts(self) -> Iterator[Certificate]:
        return iter(self._by_id.values())

    def add_cert(self, cert: Certificate) -> None:
        if self._by_id.setdefault(cert.get_id(), cert) is not cert:
            raise SecurityError(f"The store holds the certificate {cert.get_id()!r} twice. Remove one.")

    def __getitem__(self, id: str | bytes) -> Certificate:
        if certificate := self._by_id.get(bytes_to_str(id)):
            return certificate
        raise SecurityError(f"The signer {bytes_to_str(id)!r} is not in security_cert_store.")


class FSCertStore(CertStore):
    """`path` is a folder of certificates, or a glob."""

    def __init__(self, path: str) -> None:
        super().__init__()
        for file in Path(path).iterdir() if Path(path).is_dir() else map(Path, glob.glob(path)):
            certificate = Certificate(file.read_bytes())
            if certificate.has_expired():
                raise SecurityError(f"The certificate {file} has expired. Renew or remove it.")
            self.add_cert(certificate)
