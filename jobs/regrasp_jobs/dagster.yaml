telemetry:
  enabled: false
nux:
  enabled: false
# Each run starts a Ray that uses every core.
concurrency:
  runs:
    max_concurrent_runs: 1
