# The dashboard reads Redis itself, so it serves the queue's metrics while no worker runs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-dashboard
spec:
  replicas: 1
  selector:
    matchLabels: {app: shop-dashboard}
  template:
    metadata:
      labels: {app: shop-dashboard}
    spec:
      containers:
        - name: dashboard
          image: shop:1.0
          command: [shim, -A, shop]
          args: [dashboard, --host, 0.0.0.0, --port, "5555", --read-only]
          envFrom:
            - secretRef: {name: shop}  # It holds SHIM_DASHBOARD_TOKEN too.
          ports:
            - {name: web, containerPort: 5555}
          readinessProbe:
            tcpSocket: {port: web}
---
apiVersion: v1
kind: Service
metadata:
  name: shop-dashboard
  labels: {app: shop-dashboard}
spec:
  selector: {app: shop-dashboard}
  ports:
    - {name: web, port: 5555, targetPort: web}
---
# For the Prometheus operator, which gives these metrics the Service's name as their `job`.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: shop-dashboard
spec:
  selector:
    matchLabels: {app: shop-dashboard}
  endpoints:
    - port: web
      path: /metrics
      interval: 15s
      authorization:
        credentials: {name: shop, key: SHIM_DASHBOARD_TOKEN}
