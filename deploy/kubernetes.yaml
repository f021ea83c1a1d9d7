# Untested: no cluster has run this. Three replicas behind vllm-router, at http://weir:8080.
# Build both images of the Dockerfile, push them, and put their names here. Give the key that clients
# must send: kubectl create secret generic weir --from-literal=api-key=KEY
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
          # The router passes on no key, so the policy below keeps all else from the replicas.
          args: [Qwen/Qwen3.5-4B, --cache-dir, /data/state, --no-api-key, --allow-origin, "*"]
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
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir-replicas
spec:
  podSelector:
    matchLabels: {app: weir-replica}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: weir-router}}}]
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
            - --router=worker-startup-timeout-secs=3600
            - --workers
            - http://weir-0.weir-replicas:8080
            - http://weir-1.weir-replicas:8080
            - http://weir-2.weir-replicas:8080
          env:
            - name: WEIR_API_KEY
              valueFrom: {secretKeyRef: {name: weir, key: api-key}}
          ports: [{containerPort: 8080}]
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          readinessProbe:
            httpGet: {path: /health, port: 8080}
---
apiVersion: v1
kind: Service
metadata:
  name: weir
spec:
  selector: {app: weir-router}
  ports: [{port: 8080}]
