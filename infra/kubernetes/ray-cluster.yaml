# For the KubeRay operator. The secret `regrasp` is described in docs/operations.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: regrasp
spec:
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: { num-cpus: "0" }
    template:
      metadata: &ours
        labels: { app.kubernetes.io/part-of: regrasp }
      spec:
        securityContext: &user { runAsNonRoot: true, runAsUser: 1000 }
        containers:
          - name: ray
            image: regrasp:0.1.0
            # KubeRay adds the health checks, and the image sets RAY_AUTH_MODE. A worker's container
            # wait-gcs-ready needs the token, and is given a copy of `env` but not of `envFrom`.
            env: &secrets
              - name: RAY_AUTH_TOKEN
                valueFrom: { secretKeyRef: { name: regrasp, key: RAY_AUTH_TOKEN } }
              - name: AWS_ACCESS_KEY_ID
                valueFrom: { secretKeyRef: { name: regrasp, key: AWS_ACCESS_KEY_ID, optional: true } }
              - name: AWS_SECRET_ACCESS_KEY
                valueFrom: { secretKeyRef: { name: regrasp, key: AWS_SECRET_ACCESS_KEY, optional: true } }
              - name: AWS_ENDPOINT_URL
                valueFrom: { secretKeyRef: { name: regrasp, key: AWS_ENDPOINT_URL, optional: true } }
              - name: AWS_REGION
                valueFrom: { secretKeyRef: { name: regrasp, key: AWS_REGION, optional: true } }
            resources:
              limits: { cpu: "2", memory: 8Gi }
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 1
      maxReplicas: 50
      rayStartParams: {}
      template:
        metadata: *ours
        spec:
          securityContext: *user
          containers:
            - name: ray
              image: regrasp:0.1.0
              env: *secrets
              resources:
                limits: { cpu: "8", memory: 16Gi }
