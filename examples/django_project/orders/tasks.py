from shim.compat import shared_task
from shim.compat.utils.log import get_task_logger

from .models import Order

logger = get_task_logger(__name__)


@shared_task
def confirm(order_id):
    order = Order.objects.get(pk=order_id)
    order.confirmed = True
    order.save()
    logger.info("Confirmed an order of %s", order.item)


@shared_task
def count_unconfirmed():
    return Order.objects.filter(confirmed=False).count()
