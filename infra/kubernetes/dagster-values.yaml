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
  # The chart's own folder would belong to root.
  dagsterHome: /data/dagster

# The chart writes Dagster's settings itself. These repeat jobs/regrasp_jobs/dagster.yaml.
concurrency:
  enabled: true
  pools: { granularity: run, defaultLimit: 1 }
  runs:
    tagConcurrencyLimits:
      - { key: dagster/partition, value: { applyLimitPerUniqueValue: true }, limit: 1 }
additionalInstanceConfig:
  nux: { enabled: false }

dagsterWebserver:
  image: &image { repository: regrasp, tag: 0.1.0, pullPolicy: IfNotPresent }
  labels: &ours { app.kubernetes.io/part-of: regrasp }
  # The server binds the service's port, and only root may bind the chart's 80.
  service: { type: ClusterIP, port: 3000 }
  readinessProbe:
    httpGet: { path: /server_info, port: 3000 }
  # By default each pod's start would go through every file of the home, and open it to the group.
  podSecurityContext: &user
    { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch }

dagsterDaemon:
  labels: *ours
  image: *image
  podSecurityContext: *user
  runMonitoring: { enabled: true, maxRuntimeSeconds: 172800 }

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
          command: [/infra/with-ray.sh]
          resources:
            limits: { cpu: "2", memory: 8Gi }
        podTemplateSpecMetadata:
          labels: *ours
        podSpecConfig:
          securityContext: *user
