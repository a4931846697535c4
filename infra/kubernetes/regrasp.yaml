# The home, MLflow, the reports, and a rule that lets only regrasp's pods reach regrasp's pods.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: regrasp-home
spec:
  # It must support flock, as NFSv4 and CephFS do.
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 50Gi }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mlflow
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 20Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: mlflow }
  template:
    metadata:
      labels: { app: mlflow, app.kubernetes.io/part-of: regrasp }
    spec:
      # Kubernetes would set MLFLOW_PORT to an address, which MLflow cannot read.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }
      containers:
        - name: mlflow
          image: regrasp:0.1.0
          command:
            [python, -m, regrasp.registry.server, --host=0.0.0.0, --port=5000,
             --artifacts-destination=/mlflow]
          env:
            - name: MLFLOW_BACKEND_STORE_URI
              valueFrom:
                secretKeyRef: { name: regrasp, key: MLFLOW_BACKEND_STORE_URI }
            - { name: MLFLOW_SERVER_ALLOWED_HOSTS, value: "mlflow:5000,127.0.0.1:*,localhost:*" }
          readinessProbe:
            httpGet: { path: /health, port: 5000 }
          volumeMounts: [{ name: files, mountPath: /mlflow }]
          resources:
            limits: { cpu: "1", memory: 2Gi }
      volumes:
        - name: files
          persistentVolumeClaim: { claimName: mlflow }
---
apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  type: ClusterIP
  selector: { app: mlflow, app.kubernetes.io/part-of: regrasp }
  ports: [{ port: 5000 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reports
spec:
  selector:
    matchLabels: { app: regrasp-reports }
  template:
    metadata:
      labels: { app: regrasp-reports, app.kubernetes.io/part-of: regrasp }
    spec:
      securityContext:
        { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: reports
          image: regrasp:0.1.0
          command: [uvicorn, --factory, "regrasp_jobs.pages:create_app", --host=0.0.0.0, --port=3002]
          env: [{ name: REGRASP_HOME, value: /regrasp }]
          readinessProbe:
            tcpSocket: { port: 3002 }
          volumeMounts: [{ name: home, mountPath: /regrasp }]
          resources:
            limits: { cpu: "1", memory: 512Mi }
      volumes:
        - name: home
          persistentVolumeClaim: { claimName: regrasp-home }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: regrasp-only
spec:
  podSelector: &ours
    matchLabels: { app.kubernetes.io/part-of: regrasp }
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: *ours }]
