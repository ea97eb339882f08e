import json
import os

import pymysql

pymysql.install_as_MySQLdb()

DATABASES = json.loads(os.environ["SHOP_DATABASES"])
INSTALLED_APPS = ["shim.contrib.django_outbox", "shim.contrib.django_tasks"]
SECRET_KEY = "test"
USE_TZ = True
TASKS = {
    "default": {
        "BACKEND": "shim.contrib.django_tasks.ShimBackend",
        "OPTIONS": {"APP": "tests.outbox.django_app.app"},
    }
}
