# The workers. See docs/kubernetes.md. KEDA sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-worker
spec:
  selector:
    matchLabels: {app: shop-worker}
  template:
    metadata:
      labels: {app: shop-worker}
    spec:
      # A pod that is removed finishes its jobs first. Keep this above --grace, and that above your longest job.
      terminationGracePeriodSeconds: 3630
      containers:
        - name: worker
          image: shop:1.0
          command: [shim, -A, shop]
          args: [worker, -c, "8", -l, info, --log-format, json, --grace, "3600", --health-port, "8080"]
          envFrom:
            - secretRef: {name: shop}
          ports:
            - {name: health, containerPort: 8080}
          # The port answers before the app is imported, so a slow start needs no startup probe.
          livenessProbe:
            httpGet: {path: /live, port: health}
            initialDelaySeconds: 10
            periodSeconds: 10
            timeoutSeconds: 5
            # A stuck worker will not finish its jobs, so it does not get the hour.
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /ready, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
