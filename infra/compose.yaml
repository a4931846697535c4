# Set POSTGRES_PASSWORD, RAY_AUTH_TOKEN, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, then:
#   docker compose -f infra/compose.yaml up --build
name: regrasp

x-regrasp: &regrasp
  image: regrasp
  build: { context: .., dockerfile: infra/Dockerfile }
  restart: unless-stopped
  init: true
  shm_size: 2gb

x-s3: &s3
  AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-http://s3:8333}
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}
  AWS_REGION: ${AWS_REGION:-us-east-1}

x-worker: &worker
  <<: *s3
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?}

x-dagster: &dagster
  <<: *regrasp
  volumes: [home:/data]
  environment:
    <<: *worker
    RAY_ADDRESS: ray-head:6379
    REGRASP_LAKE: ${REGRASP_LAKE:-s3://regrasp/lake}
    REGRASP_WEBHOOK_URL: ${REGRASP_WEBHOOK_URL:-}
    MLFLOW_TRACKING_URI: http://mlflow:5000
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://regrasp:${POSTGRES_PASSWORD:?}@postgres/dagster
  depends_on:
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }
    mlflow: { condition: service_healthy }
    ray-head: { condition: service_healthy }

x-check: &check
  interval: 15s
  timeout: 20s
  start_period: 90s

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: regrasp
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      POSTGRES_DB: dagster
    volumes: [postgres:/var/lib/postgresql/data]
    configs: [{ source: databases, target: /docker-entrypoint-initdb.d/databases.sql }]
    healthcheck: { <<: *check, test: [CMD, pg_isready, -h, 127.0.0.1, -U, regrasp] }

  # Writes the keys without which SeaweedFS's own parts answer nobody, and exits.
  s3-keys:
    <<: *regrasp
    user: "1000"
    restart: "no"
    command: [python, /usr/local/lib/seaweedfs.py, /etc/seaweedfs]
    volumes: [s3-keys:/etc/seaweedfs]

  s3:
    image: chrislusf/seaweedfs:4.18
    user: "1000"
    restart: unless-stopped
    # The master, the volume server and the filer listen within this container alone.
    command:
      [server, -s3, -dir=/data, -master.telemetry=false, -master.peers=none, -s3.port.iceberg=0,
       -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0]
    environment: *s3
    volumes: [s3:/data, "s3-keys:/etc/seaweedfs:ro"]
    depends_on:
      s3-keys: { condition: service_completed_successfully }
    ports: ["127.0.0.1:8333:8333"]
    healthcheck: { <<: *check, test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"] }

  mlflow:
    <<: *regrasp
    user: "1000"
    command: [mlflow, server, --host=0.0.0.0, --artifacts-destination=/mlflow]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://regrasp:${POSTGRES_PASSWORD:?}@postgres/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:*,localhost:*
    volumes: [mlflow:/mlflow]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck: { <<: *check, test: [CMD, wget, -qO-, "http://127.0.0.1:5000/health"] }

  ray-head:
    <<: *regrasp
    user: "1000"
    command: [ray, start, --head, --block, --num-cpus=0, --include-dashboard=false]
    environment: *worker
    healthcheck: &ray { <<: *check, test: [CMD, ray, health-check, "--address=ray-head:6379"] }

  ray-worker:
    <<: *regrasp
    user: "1000"
    command: [ray, start, --block, "--address=ray-head:6379"]
    environment: *worker
    deploy: { replicas: 2 }
    depends_on:
      ray-head: { condition: service_healthy }
    healthcheck: *ray

  # The web server and the daemon each launch runs, so each sits on a Ray node.
  webserver:
    <<: *dagster
    user: "1000"
    command: [with-ray, dagster-webserver, -m, regrasp_jobs.definitions, -h, 0.0.0.0]
    ports: ["127.0.0.1:3000:3000"]
    healthcheck: { <<: *check, test: [CMD, wget, -qO-, "http://127.0.0.1:3000/server_info"] }

  daemon:
    <<: *dagster
    user: "1000"
    command: [with-ray, dagster-daemon, run, -m, regrasp_jobs.definitions]
    healthcheck: { <<: *check, test: [CMD, dagster-daemon, liveness-check] }

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes: { home: {}, postgres: {}, s3: {}, s3-keys: {}, mlflow: {} }
