"""The options of `@app.task`, and of `apply_async`, `send_task` and `retry`."""

from shim.interop.support import reasons
from shim.interop.support.entry import Rows, moot, other_than, refused, works

TASK_OPTIONS: Rows = {
    **works("""
        Request acks_late acks_on_failure acks_on_failure_or_timeout acks_on_timeout after_return
        autoretry_for backend base before_start bind compression default_retry_delay dont_autoretry_for
        exchange expires filter ignore_result lazy max_retries name on_failure on_retry on_success priority
        pydantic pydantic_context pydantic_dump_kwargs pydantic_strict queue rate_limit reject_on_worker_lost
        resultrepr_maxsize retry_backoff retry_backoff_max retry_jitter retry_kwargs retry_on_worker_lost
        routing_key send_events serializer shared soft_time_limit store_eager_result
        store_errors_even_if_ignored throws time_limit track_started trail typing
    """),
    **moot("abstract", "Only a decorator or `register_task` registers a task, as in Celery since 4.0."),
    **moot("delivery_mode", reasons.ALWAYS_DURABLE),
    **moot("immediate mandatory", reasons.AMQP_ONLY),
    **refused(
        "Strategy",
        reasons.NO_CONSUMER,
        "Use a `Request` class or the `task_received` signal instead.",
        other_than("celery.worker.strategy:default"),
    ),
}

CALL_OPTIONS: Rows = {
    **works("""
        add_to_parent args argsrepr chain chord compression countdown eta exc exchange exchange_type expires
        group_id group_index headers ignore_result kwargs kwargsrepr link link_error max_retries name
        parent_id priority queue replaced_task_nesting reply_to result_cls retries root_id
        route_name router routing_key serializer shadow soft_time_limit task_id task_type throw time_limit
    """),
    **works("connection producer publisher", "One that leads to another broker or key prefix raises."),
    **works("declare", "The call is routed by these queues' bindings too."),
    **works("retry retry_policy", reasons.SENDS_ARE_RETRIED),
    **moot("delivery_mode", reasons.ALWAYS_DURABLE),
    **moot("confirm_timeout immediate mandatory timeout", reasons.AMQP_ONLY),
    **moot("event_dispatcher", "The app sends the `task-sent` event itself."),
}
