"""The modules and names that only Celery's own machinery uses, without the `celery.` prefix."""

INTERNAL_MODULES = """
    apps.multi bin.amqp bin.graph bin.list bin.logtool bin.migrate bin.upgrade concurrency.asynpool
    utils.annotations utils.quorum_queues utils.static utils.timer2 worker.components worker.consumer.agent
    worker.consumer.delayed_delivery worker.heartbeat worker.loops worker.pidbox worker.strategy
"""

INTERNAL_NAMES = {
    "_state": "disable_trace enable_trace",
    "app.amqp": "utf8dict",
    "app.base": """
        App PendingConfiguration app_has_custom caller_stacklevel frame_is_celery pydantic_wrapper
        task_callable_qualname
    """,
    "app.builtins": """
        add_accumulate_task add_backend_cleanup_task add_chain_task add_chord_task add_chunk_task
        add_group_task add_map_task add_starmap_task add_unlock_chord_task
    """,
    "app.defaults": "Namespace find_deprecated_settings old_ns",
    "app.events": "Events",
    "app.task": "get_actual_ignore_result",
    "app.trace": """
        fast_trace_task get_log_policy get_task_name info log_policy_t report_internal_error trace_task_ret
        traceback_clear
    """,
    "app.utils": "AppPickler detect_settings",
    "apps.worker": """
        active_thread_count during_soft_shutdown install_HUP_not_supported_handler install_cry_handler
        install_rdb_handler install_worker_restart_handler on_SIGINT on_cold_shutdown on_hard_shutdown
        safe_say
    """,
    "backends.base": "compress_payload decompress_payload pending_results_t",
    "backends.cache": """
        DummyClient get_best_memcache get_memcache_client import_best_memcache
    """,
    "backends.database": "session_cleanup",
    "backends.redis": "ResultConsumer SentinelManagedSSLConnection",
    "backends.rpc": "ResultConsumer",
    "beat": "beat_nodename",
    "bin.base": """
        CLIContext CeleryCommand CeleryDaemonCommand CeleryOption CommaSeparatedList DaemonOption
        ISO8601DateTime ISO8601DateTimeOrFloat JsonArray JsonObject LogLevel consume_preload_options
        handle_preload_options handle_remote_command_error
    """,
    "bin.multi": "MultiTool TermLogger main splash using_cluster using_cluster_and_sig",
    "bin.worker": "Autoscale CeleryBeat Hostname WorkersPool detach",
    "bootsteps": "StepFormatter StepType",
    "canvas": "maybe_subtask maybe_unroll_group task_name_from",
    "concurrency.gevent": "Timer apply_target apply_timeout",
    "concurrency.thread": "ApplyResult",
    "contrib.testing.mocks": "TaskMessage1",
    "events.dumper": "humanize_type",
    "events.state": "CallableDefaultdict with_unique_field",
    "fixups.django": "DjangoWorkerFixup",
    "local": """
        LazyModule create_module fun_of_method get_compat_module get_origins getappattr reclassmethod
        recreate_module
    """,
    "platforms": "PIDFile Signals check_privileges set_pdeathsig strargv",
    "schedules": "cronfield",
    "utils.collections": "LazyObject LazySettings",
    "utils.debug": "hfloat",
    "utils.functional": """
        DummyContext evaluate_promises is_numeric_value seq_concat_item seq_concat_seq
    """,
    "utils.serialization": "itermro",
    "utils.term": "fg imgcat supports_images",
    "utils.text": "WhateverIO remove_repeating remove_repeating_from_task",
    "worker.control": """
        active active_queues add_consumer autoscale cancel_consumer clock conf controller_info_t
        disable_events election enable_events heartbeat hello memdump memsample objgraph ping pool_grow
        pool_restart pool_shrink query_task rate_limit registered report reserved revoke
        revoke_by_stamped_headers revoked scheduled shutdown stats terminate time_limit
    """,
    "worker.request": "create_request_cls",
    "worker.state": "reset_state",
}
