"""What the parts of a send share."""


class Postponed(Exception):
    """This row cannot be sent now, though others may be."""


def mark_of(token: str) -> str:
    """The digest of the `Once` guard that a row is sent behind."""
    return f"outbox:{token}"
