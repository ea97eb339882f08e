"""A browser's part in a visit to the dashboard, on a test client."""

import html
import re

from starlette.testclient import TestClient

from shim.contrib.dashboard import dashboard

TOKEN = "correct-horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PAGES = ("", "jobs", "failures", "tasks", "workers", "schedules")


def stranger(app, **options):
    return TestClient(dashboard(app, **{"token": TOKEN, **options}))


def operator(app, **options):
    client = stranger(app, **options)
    assert client.post("/login", data={"token": TOKEN}).status_code == 200
    return client


def form_of(page, button):
    """The address and hidden fields of the first form with that button."""
    for action, inside in re.findall(r'<form method="post" action="(\w+)"(.*?)</form>', page.text, re.DOTALL):
        if f">{button}</button>" in inside:
            fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', inside)
            return page.url.join(action), {name: html.unescape(value) for name, value in fields}
    raise AssertionError(f"No form has the button {button}:\n{page.text}")


def press(client, path, button, **typed):
    url, fields = form_of(client.get(path), button)
    return client.post(url, data={**fields, **typed})
