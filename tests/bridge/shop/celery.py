"""An ordinary Celery project. Tests copy it, and swap the copy."""

import json
import os

from celery import Celery

app = Celery("shop", broker=os.environ["SHOP_BROKER"], backend=os.environ["SHOP_RESULTS"])
app.conf.include = ["shop.billing", "shop.emails", "shop.reports", "shop.errands"]
app.conf.task_routes = {"shop.reports.*": {"queue": "reports"}}
app.conf.update(json.loads(os.environ.get("SHOP_SETTINGS", "{}")))
app.set_default()
