"""Celery's settings, by their current lower-case names."""

from shim.interop.support import reasons
from shim.interop.support.entry import SET, Rows, moot, other_than, refused, works

SETTINGS: Rows = {
    **works("accept_content enable_utc imports include result_accept_content timezone"),
    # Tasks
    **works("""
        task_acks_late task_acks_on_failure task_acks_on_failure_or_timeout task_acks_on_timeout
        task_allow_error_cb_on_chord_header task_always_eager task_annotations task_compression
        task_create_missing_queues task_default_exchange task_default_exchange_type task_default_priority
        task_default_queue task_default_rate_limit task_default_routing_key task_eager_propagates
        task_ignore_result task_inherit_parent_priority
        task_queues task_reject_on_worker_lost task_remote_tracebacks task_repr_maxlevels
        task_retry_on_worker_lost task_routes task_send_sent_event task_serializer task_soft_time_limit
        task_store_eager_result task_store_errors_even_if_ignored task_time_limit task_track_started
    """),
    **moot("task_default_delivery_mode", reasons.ALWAYS_DURABLE),
    **moot("task_queue_max_priority", "Every queue has priorities."),
    **works("task_create_missing_queue_exchange_type"),
    **moot("task_create_missing_queue_type task_default_queue_type", reasons.AMQP_ONLY),
    **works(
        "task_protocol", "With 1, publish signals get that protocol's body. A job is stored alike either way."
    ),
    **works("task_publish_retry task_publish_retry_policy", reasons.SENDS_ARE_RETRIED),
    # The broker
    **works("broker_url", "It names the queue's Redis. With any other broker, `SHIM_URL` does."),
    **works("broker_transport_options", "See the transport options."),
    **works("""
        broker_connection_max_retries broker_connection_retry broker_connection_retry_on_startup
        broker_connection_timeout broker_host broker_password broker_port broker_read_url broker_transport
        broker_use_ssl broker_user broker_vhost broker_write_url
    """),
    **moot(
        """
        broker_channel_error_retry broker_heartbeat broker_heartbeat_checkrate
        broker_native_delayed_delivery_queue_type
        """,
        reasons.AMQP_ONLY,
    ),
    **works("broker_failover_strategy broker_login_method", "They apply to `drain` and `app.connection()`."),
    **works("broker_pool_limit", "It bounds the connections on which a process sends. None means 32."),
    **moot("broker_pool_acquire_timeout", "A send waits for a connection only while Redis is answering."),
    # Results
    **refused("result_backend", *reasons.OTHER_BACKENDS, reasons.OTHER_BACKEND),
    **works("""
        result_backend_always_retry result_backend_base_sleep_between_retries_ms result_backend_max_retries
        result_backend_max_sleep_between_retries_ms result_backend_transport_options result_cache_max
        result_expires result_extended result_failure_expires result_serializer
        cache_backend cache_backend_options
        database_create_tables_at_setup database_engine_callback database_engine_options
        database_short_lived_sessions database_table_names database_table_schemas database_url
        redis_backend_use_ssl redis_db redis_host redis_max_connections redis_password redis_port
        redis_retry_on_timeout redis_socket_connect_timeout redis_socket_keepalive redis_socket_timeout
        redis_username redis_backend_credential_provider redis_backend_health_check_interval redis_client_name
        override_backends result_backend_thread_safe
    """),
    **works(
        "result_compression",
        "Celery 5.6 and older ignore it and cannot read its output, so alone it only gives a warning.",
        'Once no such reader is left, add `"compress": True` to `result_backend_transport_options`.',
    ),
    **works("result_chord_expires", "It is how long a member added with `lazy=True` may stay unsent."),
    **moot(
        "result_chord_join_timeout result_chord_retry_interval",
        "The queue counts a chord's members, and the last one releases the body. Nothing polls or expires.",
    ),
    **moot(
        "result_exchange result_exchange_type result_persistent",
        "`rpc://` results are kept in the queue's Redis, not sent through an exchange.",
    ),
    **moot(
        """
        arangodb_backend_settings azureblockblob_base_path azureblockblob_connection_timeout
        azureblockblob_container_name azureblockblob_read_timeout azureblockblob_retry_increment_base
        azureblockblob_retry_initial_backoff_sec azureblockblob_retry_max_attempts cassandra_auth_kwargs
        cassandra_auth_provider cassandra_bundle_path cassandra_entry_ttl cassandra_keyspace cassandra_options
        cassandra_port cassandra_read_consistency cassandra_servers cassandra_table
        cassandra_write_consistency cosmosdbsql_collection_name cosmosdbsql_consistency_level
        cosmosdbsql_database_name cosmosdbsql_max_retry_attempts cosmosdbsql_max_retry_wait_time
        couchbase_backend_settings elasticsearch_max_retries elasticsearch_retry_on_timeout
        elasticsearch_save_meta_as_text elasticsearch_timeout gcs_base_path gcs_bucket gcs_project gcs_ttl
        mongodb_backend_settings s3_access_key_id s3_base_path s3_bucket s3_endpoint_url s3_region
        s3_secret_access_key
        """,
        "Only a result backend that `result_backend` refuses would read it.",
    ),
    # Workers
    **works("""
        worker_autoscaler worker_concurrency worker_direct worker_disable_rate_limits
        worker_enable_remote_control worker_hijack_root_logger
        worker_log_color worker_log_datefmt worker_log_format worker_max_memory_per_child
        worker_max_tasks_per_child worker_pool_restarts worker_redirect_stdouts worker_redirect_stdouts_level
        worker_send_task_events worker_soft_shutdown_timeout worker_task_log_datefmt worker_task_log_format
    """),
    **moot(
        """
        worker_disable_prefetch worker_enable_prefetch_count_reduction worker_pool_putlocks
        worker_prefetch_multiplier
        """,
        reasons.NO_PREFETCH,
    ),
    **moot(
        "worker_enable_soft_shutdown_on_idle worker_eta_task_limit worker_timer_precision",
        "A job waits in Redis until it is due.",
    ),
    **works("worker_deduplicate_successful_tasks"),
    **moot(
        "worker_cancel_long_running_tasks_on_connection_loss",
        "A lost connection redelivers nothing: a job stays with its worker while that worker's lease holds.",
    ),
    **moot(
        "worker_lost_wait worker_proc_alive_timeout",
        "A child claims and settles its own jobs, so its supervisor waits for no message from it.",
    ),
    **moot("worker_state_db", reasons.REVOKES_IN_REDIS),
    **moot("worker_detect_quorum_queues", reasons.AMQP_ONLY),
    **refused("worker_pool", *reasons.OTHER_POOLS, reasons.OTHER_POOL),
    **refused("worker_pool_start_method", *reasons.FORK_ONLY, other_than("fork")),
    **refused("worker_agent worker_timer", reasons.NO_CONSUMER, reasons.USE_BOOTSTEPS, SET),
    **refused(
        "worker_consumer",
        reasons.NO_CONSUMER,
        reasons.USE_BOOTSTEPS,
        other_than("celery.worker.consumer:Consumer"),
    ),
    # Beat
    **works("""
        beat_cron_starting_deadline beat_enable_remote_control beat_max_loop_interval
        beat_remote_control_max_tick_age beat_schedule beat_schedule_filename beat_scheduler beat_sync_every
    """),
    # Control and events
    **works("control_exchange event_exchange", reasons.KEEPS_APPS_APART),
    **works("event_serializer"),
    **moot(
        """
        control_queue_durable control_queue_exclusive control_queue_expires control_queue_ttl
        event_queue_durable event_queue_exclusive event_queue_expires event_queue_prefix event_queue_ttl
        """,
        "Control messages and events travel through the queue's own Redis keys, not through kombu queues.",
    ),
    # Message signing
    **works("security_cert_store security_certificate security_digest security_key security_key_password"),
}

TRANSPORT_OPTIONS: Rows = {
    **works("""
        client_name credential_provider global_keyprefix master_name min_other_sentinels priority_steps
        queue_order_strategy sentinel_kwargs socket_connect_timeout socket_keepalive socket_keepalive_options
        socket_timeout
    """),
    **works("sep unacked_index_key unacked_key", "It is used to read the messages left in Celery's queues."),
    **works("fanout_prefix", reasons.KEEPS_APPS_APART),
    **moot("health_check_interval", "A dead connection is replaced, and the call is repeated."),
    **works("max_connections", "The lower of it and `broker_pool_limit` holds. A send waits at the limit."),
    **moot(
        """
        ack_emulation unacked_mutex_expire unacked_mutex_key
        unacked_restore_interval unacked_restore_limit unacked_restore_throttle visibility_timeout
        """,
        "A worker's lease holds its jobs for as long as they run, and they are recovered when it ends.",
    ),
    **moot(
        "body_encoding deadletter_queue fanout_patterns sentinel_fanout_compat",
        "It shapes kombu's keys and messages, and the queue has its own.",
    ),
    **moot("retry_on_timeout", "Every call to the queue is safe to repeat, and is retried after a timeout."),
}
