from django.test import TestCase, override_settings

from .models import Order


@override_settings(CELERY_TASK_ALWAYS_EAGER=True, CELERY_TASK_EAGER_PROPAGATES=True)
class PlacingAnOrder(TestCase):
    def test_it_is_confirmed_once_the_transaction_commits(self):
        with self.captureOnCommitCallbacks(execute=True):
            self.client.post("/orders/", {"item": "tea"})
            self.assertFalse(Order.objects.get().confirmed)
        self.assertTrue(Order.objects.get().confirmed)
