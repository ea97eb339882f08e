"""An endpoint that enqueues a typed workflow and streams its progress.

export REDIS_URL=redis://localhost:6379/0
shim -A reports:queue worker
uvicorn reports:api
curl -N localhost:8000/reports -H 'content-type: application/json' -d '["north", "south"]'
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException
from fastapi.responses import StreamingResponse

from shim import App, BrokerError, Job, JobFailed, current_task, gather

queue = App(os.environ["REDIS_URL"], namespace="reports")
api = FastAPI()


@dataclass
class Sales:
    region: str
    amount: Decimal


@queue.task(retries=3, timeout=30)
async def count_sales(region: str) -> Sales:
    task = current_task()
    for month in range(1, 13):
        await asyncio.sleep(0.02)
        if task:
            task.progress(100 * month / 12, f"{region}: month {month}")
    return Sales(region, Decimal("99.50") * len(region))


@queue.task
def summarize(sales: list[Sales], currency: str) -> str:
    return f"{sum(each.amount for each in sales)} {currency} in {len(sales)} regions"


@api.post("/reports")
async def create_report(regions: Annotated[list[str], Body(max_length=100)]) -> StreamingResponse:
    try:
        job = await gather(count_sales.call(region) for region in regions).then(summarize, "EUR").enqueue()
    except BrokerError:
        raise HTTPException(503, "The queue is unavailable.") from None
    return StreamingResponse(events(job), media_type="text/event-stream")


async def events(job: Job[str]) -> AsyncIterator[str]:
    async for progress in job.progress():
        yield event("progress", {"percent": round(progress.percent), "message": progress.message})
    try:
        yield event("done", await job.result())
    except JobFailed as failure:
        yield event("failed", failure.type)


def event(kind: str, data: object) -> str:
    return f"event: {kind}\ndata: {json.dumps(data)}\n\n"
