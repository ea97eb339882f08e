"""The key that a sender signs with."""

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import HashAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from kombu.utils.encoding import ensure_bytes

from shim.compat.exceptions import SecurityError
from shim.compat.security.utils import padding, reraise_errors

__all__ = ["PrivateKey"]


class PrivateKey:
    def __init__(self, key: str | bytes, password: str | bytes | None = None) -> None:
        with reraise_errors(
            "The private key cannot be read: {0} Check security_key and security_key_password."
        ):
            loaded = load_pem_private_key(ensure_bytes(key), ensure_bytes(password) if password else None)
        if not isinstance(loaded, RSAPrivateKey):
            raise SecurityError("The private key is not an RSA key, and signing needs one.")
        self._key = loaded

    def sign(self, data: str | bytes, digest: HashAlgorithm) -> bytes:
        return self._key.sign(ensure_bytes(data), padding(digest), digest)
