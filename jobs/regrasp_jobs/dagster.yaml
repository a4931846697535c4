telemetry:
  enabled: false
nux:
  enabled: false
# Each run starts a worker for every core.
concurrency:
  runs:
    max_concurrent_runs: 1
# After two days a run counts as failed, so one that was killed cannot hold up the queue for good.
run_monitoring:
  enabled: true
  max_runtime_seconds: 172800
