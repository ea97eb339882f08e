apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: shop-worker
spec:
  scaleTargetRef: {name: shop-worker}
  minReplicaCount: 0
  maxReplicaCount: 20
  pollingInterval: 15
  cooldownPeriod: 300
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        threshold: "8"  # The worker's -c.
        # With Redis or the dashboard away the query is empty. That must not be taken for no work.
        ignoreNullValues: "false"
        # Running jobs always count. So do ready jobs and due cron ticks, unless their queue is paused.
        # More workers would not speed throttled jobs up, so a queue's count as one.
        query: |
          (
            sum(
              max by (queue, state) (shim_queue_jobs{job="shop-dashboard", state="running"})
              or (
                max by (queue, state) (shim_queue_jobs{job="shop-dashboard", state="ready"})
                or clamp_max(max by (queue, state) (shim_queue_jobs{job="shop-dashboard", state="throttled"}), 1)
                or max by (queue) (shim_cron_due{job="shop-dashboard"})
              ) unless on (queue) shim_queue_paused{job="shop-dashboard"} == 1
            )
            or vector(0)
          )
          and on () shim_up{job="shop-dashboard"} == 1
