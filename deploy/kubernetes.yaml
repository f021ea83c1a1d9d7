# Untested: no cluster has run this. Three replicas behind vllm-router, at http://weir:8080.
# Build both images of the Dockerfile, push them, and put their names here.
apiVersion: v1
kind: Service
metadata:
  name: weir-replicas
spec:
  clusterIP: None
  selector: {app: weir-replica}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir
spec:
  serviceName: weir-replicas
  replicas: 3 # The router's list, below, names each one.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: weir-replica}
  template:
    metadata:
      labels: {app: weir-replica}
    spec:
      terminationGracePeriodSeconds: 120 # On SIGTERM a replica answers the requests in flight.
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: weir
          image: weir:latest
          args: [Qwen/Qwen3.5-4B, --cache-dir, /data/state]
          ports: [{containerPort: 8080}]
          resources:
            limits: {cpu: "8", memory: 16Gi} # Weir plans its threads and memory for these.
          volumeMounts: [{name: data, mountPath: /data}]
          # /health is 503 until the model has been downloaded, loaded and run.
          startupProbe:
            httpGet: {path: /health, port: 8080}
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /health, port: 8080}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            timeoutSeconds: 5
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 40Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-router
spec:
  replicas: 1 # It alone knows which replica has which conversation.
  selector:
    matchLabels: {app: weir-router}
  template:
    metadata:
      labels: {app: weir-router}
    spec:
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001}
      containers:
        - name: router
          image: weir-router:latest
          args:
            - --policy=cache_aware
            - --balance-abs-threshold=4
            - --cb-failure-threshold=2
            - --cb-timeout-duration-secs=5
            - --health-check-interval-secs=5
            - --worker-startup-timeout-secs=3600
            - --worker-urls
            - http://weir-0.weir-replicas:8080
            - http://weir-1.weir-replicas:8080
            - http://weir-2.weir-replicas:8080
          ports: [{containerPort: 8080}]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          readinessProbe:
            tcpSocket: {port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: {app: weir-router}
  ports: [{port: 8080}]
