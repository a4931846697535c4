telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  # A run of regrasp starts a worker for every core. Deployment > Concurrency changes the limit.
  pools:
    granularity: run
    default_limit: 1
  # A second run of a profile would only take up a place while it waited for the first.
  runs:
    tag_concurrency_limits:
      - key: dagster/partition
        value:
          applyLimitPerUniqueValue: true
        limit: 1
# The sensor dead_runs ends a run whose process is gone. This ends one that never starts, or hangs.
run_monitoring:
  enabled: true
  max_runtime_seconds: 172800
