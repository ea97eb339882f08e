from django.db import transaction
from django.http import JsonResponse
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from .models import Order
from .tasks import confirm


@require_POST
@transaction.atomic
def place(request):
    if not (item := request.POST.get("item")):
        return JsonResponse({"error": "Name an item."}, status=400)
    order = Order.objects.create(item=item)
    # With a plain `delay`, a worker could look for the order before this transaction commits.
    confirm.delay_on_commit(order.pk)
    return JsonResponse({"id": order.pk}, status=201)


def show(request, order_id):
    order = get_object_or_404(Order, pk=order_id)
    return JsonResponse({"item": order.item, "confirmed": order.confirmed})
