from flask import current_app

from shim.compat import shared_task


@shared_task
def total(amounts):
    return f"{sum(amounts):.2f} {current_app.config['CURRENCY']}"
