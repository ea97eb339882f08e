"""What signing and verifying must agree on."""

from collections.abc import Iterator
from contextlib import contextmanager

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.padding import MGF1, PSS

from shim.compat.exceptions import SecurityError

__all__ = ["get_digest_algorithm", "reraise_errors"]


def get_digest_algorithm(digest: str = "sha256") -> hashes.HashAlgorithm:
    with reraise_errors(f"The digest {digest!r} is unknown. Set security_digest to one such as 'sha256'."):
        algorithm: hashes.HashAlgorithm = getattr(hashes, digest.upper())()
    return algorithm


def padding(digest: hashes.HashAlgorithm) -> PSS:
    return PSS(MGF1(digest), PSS.MAX_LENGTH)


@contextmanager
def reraise_errors(msg: str = "{0!r}", errors: tuple[type[Exception], ...] | None = None) -> Iterator[None]:
    try:
        yield
    except SecurityError:
        raise
    except errors or Exception as error:  # noqa: B030
        raise SecurityError(msg.format(error)) from error
