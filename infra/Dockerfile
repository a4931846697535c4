# One image for Dagster, MLflow and Ray, so that all run the same code.
# From the repository's root: docker build -f infra/Dockerfile -t regrasp:0.1.0 .
FROM python:3.11-slim

# The health checks call wget, and so do KubeRay's.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY platform platform
COPY assets assets
COPY jobs jobs
# As `make install` does. The user cannot write bytecode, so every process would compile its own.
RUN pip install --no-cache-dir --constraint constraints.txt --no-deps uv torch \
    && uv pip install --system --no-cache --compile-bytecode --constraint constraints.txt \
    --build-constraint constraints.txt ".[cluster]" "ray[default]" dagster-k8s
COPY --chmod=755 infra /infra

# Without ray_bootstrap_config.yaml in its home, Ray probes cloud metadata addresses.
RUN useradd --uid 1000 --create-home regrasp \
    && install -d -o regrasp /data /data/dagster /mlflow /etc/seaweedfs \
    && echo "{}" > /home/regrasp/ray_bootstrap_config.yaml
USER 1000
WORKDIR /data
ENV REGRASP_HOME=/data DAGSTER_HOME=/data/dagster RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 DAGSTER_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1
CMD ["regrasp", "--help"]
