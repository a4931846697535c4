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
            # KubeRay adds the health checks. The image sets RAY_AUTH_MODE, and the secret the token.
            envFrom: &secrets [{ secretRef: { name: regrasp } }]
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
              envFrom: *secrets
              resources:
                limits: { cpu: "8", memory: 16Gi }
