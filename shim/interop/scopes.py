"""Which of the apps on one Redis hear each other. Celery tells them apart by the names of its exchanges.

Each scope is "" under Celery's defaults.
"""

from shim.interop.protocols import CeleryConf


def control(conf: CeleryConf) -> str:
    """Remote commands and revokes stay within it, and so do beat's runs."""
    return _scope(conf, conf.get("control_exchange"), "celery")


def events_topic(conf: CeleryConf) -> str:
    return within(_scope(conf, conf.get("event_exchange"), "celeryev"), "events")


def within(scope: str, name: str) -> str:
    """The scope's own table or topic of that name."""
    return f"{name}:{scope}" if scope else name


def _scope(conf: CeleryConf, exchange: str | None, default: str) -> str:
    prefix = (conf.broker_transport_options or {}).get("fanout_prefix")
    if isinstance(prefix, str) and prefix not in ("", "/{db}."):
        return f"{prefix}{exchange or default}"
    return exchange if exchange and exchange != default else ""
