"""A key as it is stored: text that fits between tabs, is never empty, and differs for any two keys."""

import hashlib
import re
from urllib.parse import quote, unquote

_LONGEST = 200
_EMPTY = "%"
_ESCAPED = re.compile(r"[%\x00-\x1f\x7f\ud800-\udfff]")


def encode(key: str) -> str:
    if len(key) > _LONGEST:
        return f"{encode(key[:100])}%%{digest(key)}"
    return _ESCAPED.sub(lambda found: quote(found[0], errors="surrogatepass"), key) or _EMPTY


def decode(stored: str) -> str:
    """The key to show. A long one ends in a digest of the whole."""
    return "" if stored == _EMPTY else unquote(stored.replace("%%", "…"))


def digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]
