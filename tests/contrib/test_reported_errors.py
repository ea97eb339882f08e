"""What Sentry and OpenTelemetry are told of a native job that holds a secret."""

import sentry_sdk
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from pydantic import BaseModel, SecretStr

from shim import App
from shim.contrib import opentelemetry, sentry


class Order(BaseModel):
    number: int


async def test_neither_gets_a_secret_or_a_urls_password(redis_url):
    app, events, spans, provider = App(redis_url), [], InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    sentry.instrument(app)
    opentelemetry.instrument(app, provider)
    # Sentry quotes the source, so these are not written out in it.
    secret, password = "-".join("abcde"), "-".join("vwxyz")
    url = f"https://ada:{password}@bank"

    @app.task(name="pay")
    async def pay(order: Order, key: SecretStr) -> None:
        plain = key.get_secret_value()
        raise OSError(f"{url} refused {plain}")

    await pay.enqueue(Order(number=1), SecretStr(secret))
    await app.send("pay", "no order", SecretStr(secret))
    client = sentry_sdk.Client(default_integrations=False, before_send=lambda event, _: events.append(event))
    with sentry_sdk.isolation_scope() as scope:
        scope.set_client(client)
        await app.run(burst=True)
    told = str(events), str([span.to_json() for span in spans.get_finished_spans()])
    assert len(events) == 2
    assert all("ada:********@bank refused ********" in each for each in told)
    assert not any(hidden in each for each in told for hidden in (secret, password))
