"""What `update_state` says about how far a task is."""


def percent_of(meta: object) -> float | None:
    """It reads the keys that Celery's documentation and most applications use."""
    if not isinstance(meta, dict):
        return None
    try:
        if "percent" in meta:
            percent = float(meta["percent"])
        else:
            percent = 100 * float(meta["current" if "current" in meta else "done"]) / float(meta["total"])
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    return min(max(0.0, percent), 100.0)
