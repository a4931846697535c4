# The web server and the daemon share one code server, so that either can reach the other's runs.
load_from:
  - grpc_server:
      host: { env: DAGSTER_GRPC_HOST }
      port: { env: DAGSTER_GRPC_PORT }
      location_name: regrasp
