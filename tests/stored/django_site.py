"""The Django settings of the fixture's `django.tasks`."""

import os

SECRET_KEY = "stored"
TIME_ZONE = "UTC"
INSTALLED_APPS = ["shim.contrib.django_tasks"]
TASKS = {
    "default": {
        "BACKEND": "shim.contrib.django_tasks.ShimBackend",
        "OPTIONS": {"URL": os.environ["STORED_URL"], "NAMESPACE": "django"},
    }
}
