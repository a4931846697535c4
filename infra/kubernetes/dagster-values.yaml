# For Dagster's own Helm chart: helm install dagster dagster/dagster -f dagster-values.yaml
telemetry:
  enabled: false

postgresql:
  enabled: false
  postgresqlScheme: postgresql+psycopg2
  postgresqlHost: postgres
  postgresqlUsername: regrasp
  postgresqlDatabase: dagster
generatePostgresqlPasswordSecret: false
global:
  postgresqlSecretName: regrasp

dagsterWebserver:
  image: &image { repository: regrasp, tag: 0.1.0, pullPolicy: IfNotPresent }
  labels: &ours { app.kubernetes.io/part-of: regrasp }
  service: { type: ClusterIP, port: 80 }
  podSecurityContext: &user { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000 }

dagsterDaemon:
  labels: *ours
  image: *image
  podSecurityContext: *user

dagster-user-deployments:
  deployments:
    - name: regrasp
      image: *image
      dagsterApiGrpcArgs: [--module-name, regrasp_jobs.definitions]
      port: 3030
      labels: *ours
      includeConfigInLaunchedRuns: { enabled: true }
      podSecurityContext: *user
      envSecrets: [{ name: regrasp }]
      env:
        - { name: REGRASP_HOME, value: /regrasp }
        - { name: RAY_ADDRESS, value: "regrasp-head-svc:6379" }
        - { name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000" }
      volumes: [{ name: home, persistentVolumeClaim: { claimName: regrasp-home } }]
      volumeMounts: [{ name: home, mountPath: /regrasp }]

runLauncher:
  type: K8sRunLauncher
  config:
    k8sRunLauncher:
      runK8sConfig:
        containerConfig:
          command: [with-ray]
          resources:
            limits: { cpu: "2", memory: 8Gi }
        podTemplateSpecMetadata:
          labels: *ours
        podSpecConfig:
          securityContext: *user
