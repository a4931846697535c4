# One image for Dagster, MLflow and Ray, so that all run the same code.
# From the repository's root: docker build -f infra/Dockerfile -t regrasp .
FROM python:3.11-slim

# KubeRay's health checks call wget.
# OpenCV needs libGL and GLib if its wheel with windows is installed last.
RUN apt-get update && apt-get install -y --no-install-recommends wget libgl1 libglib2.0-0 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY platform /source/platform
COPY assets /source/assets
COPY jobs /source/jobs
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster]" "ray[default]" dagster-k8s
COPY --chmod=755 infra/with-ray.sh /usr/local/bin/with-ray
COPY infra/seaweedfs.py /usr/local/lib/seaweedfs.py

# Without ray_bootstrap_config.yaml in its home, Ray probes cloud metadata addresses.
RUN useradd --uid 1000 --create-home regrasp \
    && install -d -o regrasp /data /data/dagster /mlflow /etc/seaweedfs \
    && echo "{}" > /home/regrasp/ray_bootstrap_config.yaml
COPY --chown=regrasp infra/dagster.yaml /data/dagster/dagster.yaml
USER 1000
WORKDIR /data
ENV REGRASP_HOME=/data DAGSTER_HOME=/data/dagster RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 DAGSTER_DISABLE_TELEMETRY=1 \
    MLFLOW_DISABLE_TELEMETRY=true DO_NOT_TRACK=1
CMD ["regrasp", "--help"]
