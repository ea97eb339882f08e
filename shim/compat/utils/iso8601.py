"""Reading ISO 8601 times."""

from datetime import datetime


def parse_iso8601(datestring: str) -> datetime:
    return datetime.fromisoformat(datestring)
