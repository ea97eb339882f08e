"""The methods, and the `method(parameter)`s, that a working class or module of Celery's lacks here."""

ABSENT_MEMBERS = {
    "app.amqp.AMQP": """
        Queues(create_missing_queue_exchange_type) Queues(create_missing_queue_type) TaskConsumer as_task_v1
        publisher_pool utc
    """,
    "app.amqp.Queues": """
        __init__(autoexchange) __init__(create_missing_queue_exchange_type)
        __init__(create_missing_queue_type)
    """,
    "app.base.Celery": "prepare_config type_checker",
    "app.defaults.Option": "to_python(value)",
    "app.registry.TaskRegistry": "filter_types periodic regular",
    "app.task.Task": "start_strategy",
    "app.trace": "build_tracer(store_errors)",
    "app.trace.TraceInfo": """
        handle_error_state handle_failure handle_ignore handle_reject handle_retry
    """,
    "app.utils.Settings": "__init__(deprecated_settings) maybe_warn_deprecated_settings",
    "apps.beat.Beat": "install_sync_handler set_process_title",
    "apps.worker.Worker": """
        emit_banner extra_info macOS_proxy_detection_workaround purge_messages set_process_status
        startup_info(artlines) tasklist
    """,
    "backends.asynchronous.AsyncBackendMixin": """
        add_pending_result add_pending_results on_result_fulfilled remove_pending_result
    """,
    "backends.base.Backend": """
        add_to_chord apply_chord chord_error_from_stack fail_from_current_stack fallback_chord_unlock
        on_chord_part_return on_task_call prepare_compression(compression) prepare_persistent
        reload_group_result set_chord_size
    """,
    "backends.base.BaseKeyValueStoreBackend": """
        chord_expires expire get_key_for_chord incr on_chord_part_return
    """,
    "backends.base.DisabledBackend": "get_task_meta_for",
    "backends.base.SyncBackendMixin": "add_pending_result remove_pending_result",
    "backends.cache.CacheBackend": "expire incr",
    "backends.database.models.Task": "configure",
    "backends.database.models.TaskSet": "configure",
    "backends.database.session.SessionManager": "create_session invalidate",
    "backends.redis.RedisBackend": """
        add_to_chord apply_chord on_chord_part_return on_connection_error on_task_call set_chord_size
    """,
    "backends.rpc.RPCBackend": """
        binding destination_for get_task_meta(backlog_limit) oid on_out_of_band_result on_reply_declare
        on_result_fulfilled on_task_call poll reload_group_result revive
    """,
    "beat.Scheduler": "connection",
    "bin.base.CLIContext": "ERROR OK pretty pretty_dict_ok_error pretty_list say_chat",
    "bootsteps.Blueprint": """
        __init__(on_close) __init__(on_start) __init__(on_stopped) alias claim_steps connect_with
        human_state join load_step restart send_all(args) send_all(description) send_all(propagate)
        stop(close)
    """,
    "canvas.Signature": "election",
    "canvas._chain": "prepare_steps run",
    "canvas._chord": "run",
    "concurrency.base.BasePool": """
        __init__(app) __init__(callbacks_propagate) __init__(forking_enable) __init__(limit)
        __init__(putlocks) active apply_async close did_start_ok flush on_apply on_close
        on_hard_timeout on_soft_timeout on_start on_stop on_terminate register_with_event_loop start stop
        terminate terminate_job
    """,
    "concurrency.gevent.TaskPool": "on_apply on_start on_stop terminate_job",
    "concurrency.prefork.TaskPool": """
        did_start_ok on_close on_start on_stop on_terminate register_with_event_loop
    """,
    "concurrency.thread.TaskPool": "on_apply on_stop",
    "contrib.testing.manager.ManagerMixin": "assert_task_state_from_result(results) wait_for(max_retries)",
    "events.dispatcher.EventDispatcher": """
        __init__(buffer_group) __init__(buffer_limit) __init__(delivery_mode) __init__(on_send_buffered)
        extend_buffer flush(errors) flush(groups) publish publisher send(retry)
    """,
    "events.dumper.Dumper": "format_task_event",
    "events.receiver.EventReceiver": "connection event_from_message get_consumers",
    "events.snapshot": "evcam(timer)",
    "events.snapshot.Polaroid": "__init__(timer)",
    "events.state.State": """
        __init__(max_workers_in_memory) __init__(taskheap) __init__(tasks) __init__(tasks_by_type)
        __init__(tasks_by_worker) __init__(workers) rebuild_taskheap task_event worker_event
    """,
    "fixups.django.DjangoFixup": "now",
    "loaders.base.BaseLoader": """
        cmdline_config_parser(extra_types) cmdline_config_parser(override_types) find_module
    """,
    "platforms.Pidfile": "write_pid",
    "platforms.Signals": "arm_alarm reset_alarm",
    "utils.abstract.CallableSignature": """
        app args chord_size clone freeze id immutable kwargs link link_error name options set subtask_type
        task type
    """,
    "utils.abstract.CallableTask": "apply delay",
    "utils.abstract._AbstractClass": "register(other)",
    "utils.collections.ChainMap": "bind_to fromkeys iteritems iterkeys itervalues",
    "utils.collections.ConfigurationView": "swap_with",
    "utils.collections.DictAttribute": "iteritems iterkeys itervalues",
    "utils.collections.LimitedSet": "pop_value",
    "utils.debug": "cry(sepchr) cry(seplen)",
    "utils.graph.DependencyGraph": "format iteritems repr_node",
    "utils.graph.GraphFormatter": "FMT attr attrs(scheme) draw_edge draw_node",
    "utils.log": "logger_isa(max)",
    "utils.serialization": "jsonify(builtin_types) jsonify(key)",
    "utils.term.colored": "embed no_color node",
    "utils.text": "simple_format(expand)",
    "utils.threads.bgThread": "on_crash run stop",
    "utils.time.ffwd": "__init__(month) __init__(year)",
    "worker.autoscale.Autoscaler": "body on_task_received",
    "worker.autoscale.WorkerComponent": "register_with_event_loop",
    "worker.components.Hub": "close start stop terminate",
    "worker.components.Pool": "close register_with_event_loop start stop terminate",
    "worker.components.Timer": "on_timer_error on_timer_tick",
    "worker.consumer.connection.Connection": "close_connection shutdown",
    "worker.consumer.consumer.Consumer": """
        __init__(on_task_request) apply_eta_task bucket_for_task call_soon_ack cancel_active_requests
        connect connection_for_read connection_for_write create_task_handler ensure_connected loop_args
        max_prefetch_count on_close on_connection_error_after_connected on_connection_error_before_connected
        on_decode_error on_invalid_task on_ready on_send_event_buffered on_unknown_message on_unknown_task
        perform_pending_operations register_with_event_loop update_strategies
    """,
    "worker.consumer.control.Control": "close start stop terminate",
    "worker.consumer.events.Events": "close shutdown start stop terminate",
    "worker.consumer.heart.Heart": "shutdown",
    "worker.consumer.mingle.Mingle": """
        close compatible_transport on_clock_event on_node_reply on_revoked_received send_hello start stop
        sync sync_with_node terminate
    """,
    "worker.consumer.tasks.Tasks": "close qos_global shutdown start stop terminate",
    "worker.request.Request": """
        __init__(body) __init__(connection_errors) __init__(decoded) __init__(headers) __init__(utc)
        acknowledge cancel connection_errors execute execute_using_pool groups maybe_expire on_ack on_reject
        reject revoked terminate tzlocal
    """,
    "worker.worker.WorkController": """
        on_close on_stopped prepare_args register_with_event_loop setup_instance(pidfile)
        setup_instance(ready_callback) should_use_eventloop signal_consumer_close
        wait_for_soft_shutdown
    """,
}
