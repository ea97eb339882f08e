"""The app of a `Site`, in its workers."""

import json
import os
import pkgutil

from tests.incidents.harness import new_app

app = new_app(json.loads(os.environ["INCIDENT_SETTINGS"]))
if prepare := os.environ["INCIDENT_PREPARE"]:
    pkgutil.resolve_name(prepare)()
if configure := os.environ["INCIDENT_CONFIGURE"]:
    pkgutil.resolve_name(configure)(app)
