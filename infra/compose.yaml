# Set POSTGRES_PASSWORD, RAY_AUTH_TOKEN, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, each as
# `openssl rand -hex 32` gives, then:
#   docker compose -f infra/compose.yaml up --build
# `make stack` starts these same services without containers, in the order of this file.
name: regrasp

x-regrasp: &regrasp
  build: { context: .., dockerfile: infra/Dockerfile }
  user: "1000"
  restart: unless-stopped
  init: true
  shm_size: 2gb

x-s3: &s3
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}

x-worker: &worker
  <<: *s3
  AWS_ENDPOINT_URL: ${AWS_ENDPOINT_URL:-http://s3:8333}
  AWS_REGION: ${AWS_REGION:-us-east-1}
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?}

x-instance: &instance
  DAGSTER_POSTGRES_URL: postgresql+psycopg2://regrasp:${POSTGRES_PASSWORD:?}@postgres:5432/dagster
  DAGSTER_GRPC_HOST: code
  DAGSTER_GRPC_PORT: "3030"

x-dagster: &dagster
  <<: *regrasp
  volumes: [home:/data]
  environment: *instance
  depends_on:
    code: { condition: service_healthy }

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
    healthcheck: { <<: *check, test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, regrasp] }

  # Writes the keys without which SeaweedFS's own parts answer nobody, and exits.
  s3-keys:
    <<: *regrasp
    restart: "no"
    command: [python, /infra/seaweedfs.py, /etc/seaweedfs]
    volumes: [s3-keys:/etc/seaweedfs]

  s3:
    image: chrislusf/seaweedfs:4.18
    user: "1000"
    restart: unless-stopped
    working_dir: /etc/seaweedfs
    entrypoint: [weed, -logtostderr=true]
    # The master, the volume server and the filer listen within this container alone.
    command:
      [server, -s3, -dir=/data, -volume.max=0, -master.volumeSizeLimitMB=1000,
       -master.telemetry=false, -master.peers=none, -s3.port=8333, -s3.port.iceberg=0,
       -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0]
    environment: *s3
    volumes: [s3:/data, "s3-keys:/etc/seaweedfs:ro"]
    depends_on:
      s3-keys: { condition: service_completed_successfully }
    ports: ["127.0.0.1:8333:8333"]
    healthcheck: { <<: *check, test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"] }

  mlflow:
    <<: *regrasp
    command:
      [python, -m, regrasp.registry.server, --host=0.0.0.0, --port=5000,
       --artifacts-destination=/mlflow]
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://regrasp:${POSTGRES_PASSWORD:?}@postgres:5432/mlflow
      MLFLOW_SERVER_ALLOWED_HOSTS: mlflow:5000,127.0.0.1:*,localhost:*
    volumes: [mlflow:/mlflow]
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck: { <<: *check, test: [CMD, wget, -qO-, "http://127.0.0.1:5000/health"] }

  ray-head:
    <<: *regrasp
    command: [ray, start, --head, --block, --port=6379, --num-cpus=0, --include-dashboard=false]
    environment: *worker
    healthcheck: &ray { <<: *check, test: [CMD, ray, health-check, "--address=ray-head:6379"] }

  ray-worker:
    <<: *regrasp
    command: [ray, start, --block, "--address=ray-head:6379"]
    environment: *worker
    deploy: { replicas: 2 }
    depends_on:
      ray-head: { condition: service_healthy }
    healthcheck: *ray

  bucket:
    <<: *regrasp
    restart: "no"
    command: [python, /infra/bucket.py, regrasp]
    environment: { <<: *s3, AWS_ENDPOINT_URL: "http://s3:8333" }
    depends_on:
      s3: { condition: service_healthy }

  # Writes Dagster's settings as `regrasp ui` does, makes its tables once, and exits.
  instance:
    <<: *dagster
    restart: "no"
    command:
      - python
      - -c
      - |
        from regrasp.storage.home import Home
        from regrasp_jobs.instance import open_instance
        open_instance(Home.at()).dispose()
    depends_on:
      postgres: { condition: service_healthy }

  # Every run and sensor is carried out here, so this alone sits on a Ray node and holds the keys.
  code:
    <<: *dagster
    command:
      [/infra/with-ray.sh, dagster, api, grpc, -h, 0.0.0.0, -p, "3030",
       --module-name, regrasp_jobs.definitions]
    environment:
      <<: [*worker, *instance]
      RAY_ADDRESS: ray-head:6379
      MLFLOW_TRACKING_URI: http://mlflow:5000
      REGRASP_LAKE: ${REGRASP_LAKE:-s3://regrasp/lake}
      # These are passed on where they are set.
      REGRASP_WEBHOOK_URL:
      LABEL_STUDIO_URL:
      LABEL_STUDIO_API_KEY:
    depends_on:
      bucket: { condition: service_completed_successfully }
      instance: { condition: service_completed_successfully }
      mlflow: { condition: service_healthy }
      ray-head: { condition: service_healthy }
    healthcheck: { <<: *check, test: [CMD, dagster, api, grpc-health-check, -p, "3030"] }

  webserver:
    <<: *dagster
    command: [dagster-webserver, -h, 0.0.0.0, -p, "3000", -w, /infra/workspace.yaml]
    ports: ["127.0.0.1:3000:3000"]
    healthcheck: { <<: *check, test: [CMD, wget, -qO-, "http://127.0.0.1:3000/server_info"] }

  daemon:
    <<: *dagster
    command: [dagster-daemon, run, -w, /infra/workspace.yaml]
    healthcheck: { <<: *check, test: [CMD, dagster-daemon, liveness-check] }

  # The reports and manifests that the assets link to.
  reports:
    <<: *regrasp
    command: [uvicorn, --factory, "regrasp_jobs.pages:create_app", --host=0.0.0.0, --port=3002]
    volumes: [home:/data]
    ports: ["127.0.0.1:3002:3002"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 3002))"]

configs:
  databases:
    content: CREATE DATABASE mlflow;

volumes: { home: {}, postgres: {}, s3: {}, s3-keys: {}, mlflow: {} }
