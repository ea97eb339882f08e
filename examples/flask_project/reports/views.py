from flask import Blueprint, request

from shim.compat.result import AsyncResult

from .tasks import total

blueprint = Blueprint("reports", __name__)


@blueprint.post("/reports")
def start():
    return {"id": total.delay(request.form.getlist("amount", type=float)).id}, 202


@blueprint.get("/reports/<report_id>")
def show(report_id):
    result = AsyncResult(report_id)
    return {"state": result.state, "total": result.result if result.successful() else None}
