telemetry:
  enabled: false
concurrency:
  runs:
    max_concurrent_runs: 4
run_monitoring:
  enabled: true
  max_runtime_seconds: 172800
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL
