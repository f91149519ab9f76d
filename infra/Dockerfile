# From the repository's root: docker build --file infra/Dockerfile --target cpu .

FROM python:3.11-slim-trixie AS system
# OpenCV, which PaddleOCR brings, links to these.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgl1 libglib2.0-0t64 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 tuwen
# Dask's and Prefect's own commands do not pass through corpus/telemetry.py.
ENV AWS_EC2_METADATA_DISABLED=true \
    DO_NOT_TRACK=1 \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PYTHONUNBUFFERED=1
WORKDIR /opt/tuwen
COPY requirements.txt .

FROM system AS wheel
COPY . .
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel .

FROM system AS without-torch
RUN sed '/^torch==/d' requirements.txt > others.txt \
    && pip install --no-cache-dir --no-deps --requirement others.txt

# The CUDA libraries come with this build of torch, and the driver from the host.
FROM without-torch AS cuda
RUN pip install --no-cache-dir --constraint requirements.txt \
    --index-url https://download.pytorch.org/whl/cu130 torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-deps /wheel/*.whl
COPY infra infra
USER 1000
WORKDIR /home/tuwen
CMD ["tuwen", "--help"]

FROM without-torch AS cpu
RUN pip install --no-cache-dir --constraint requirements.txt \
    --index-url https://download.pytorch.org/whl/cpu torch
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-deps /wheel/*.whl
COPY infra infra
USER 1000
WORKDIR /home/tuwen
CMD ["tuwen", "--help"]
