# First, in this folder: (umask 077; ./new-secrets.sh > .env); see docs/deploying.md.
name: tuwen

x-image: &image
  build: {context: .., dockerfile: infra/Dockerfile, target: cpu}
  init: true
  restart: unless-stopped

x-store-keys: &store-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?new-secrets.sh makes it}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?new-secrets.sh makes it}

x-store: &store
  <<: *store-keys
  AWS_ENDPOINT_URL: http://store:8333
  CLUSTER_WORKSPACE: &workspace s3://tuwen/workspace

x-dask: &dask
  DASK_CONFIG: /opt/tuwen/infra/dask.yaml
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: &pem ${TLS_PEM:?new-secrets.sh makes it}
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: *pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: *pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: *pem

x-prefect: &prefect
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: &login tuwen:${PREFECT_PASSWORD:?new-secrets.sh makes it}

x-driver: &driver
  <<: [*store, *dask, *prefect]
  TUWEN_BEAM__SCHEDULER: &scheduler tls://dask-scheduler:8786
  TUWEN_TRAIN__WORK_POOL: ${GPU_POOL:-}
  HF_ENDPOINT:

services:
  store:
    image: chrislusf/seaweedfs:4.18
    # Of its ports, only those of S3 leave the container.
    command: >-
      server -s3 -ip=127.0.0.1 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -master.peers=none -master.telemetry=false -master.volumePreallocate=false
    environment:
      <<: *store-keys
      WEED_JWT_FILER_SIGNING_KEY: ${STORE_SIGNING_KEY:?new-secrets.sh makes it}
    volumes: [store:/data]
    restart: unless-stopped
    healthcheck:
      test: wget -q -O /dev/null http://127.0.0.1:8333/healthz
      <<: &patience {interval: 5s, start_period: 3m}

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?new-secrets.sh makes it}
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck:
      test: pg_isready --host=127.0.0.1 --username=prefect
      <<: *patience

  prefect:
    <<: *image
    command: prefect server start --host=0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: *login
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${DATABASE_PASSWORD}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/tuwen/ui
    ports: [127.0.0.1:4200:4200]
    depends_on: {postgres: {condition: service_healthy}}
    healthcheck:
      test: python -c "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"
      <<: *patience

  setup:
    <<: *image
    restart: "no"
    command: sh -c "python /opt/tuwen/infra/bucket.py && python /opt/tuwen/infra/deploy.py"
    environment:
      <<: [*store, *prefect]
      CLUSTER_CONFIG: /input/tuwen.toml
      CLUSTER_NIGHTLY: ${CLUSTER_NIGHTLY:-true}
    depends_on: {store: {condition: service_healthy}, prefect: {condition: service_healthy}}

  worker:
    <<: *image
    command: prefect worker start --pool=tuwen-cpu --limit=1
    environment: *driver
    working_dir: /input
    volumes: [./input:/input:ro, worker:/home/tuwen]
    depends_on: &after-setup {setup: {condition: service_completed_successfully}}

  gpu-worker:
    <<: *image
    profiles: [gpu]
    build: {context: .., dockerfile: infra/Dockerfile, target: cuda}
    command: prefect worker start --pool=tuwen-gpu --limit=1
    environment: *driver
    volumes: [gpu-worker:/home/tuwen]
    depends_on: *after-setup
    shm_size: 2gb
    deploy:
      resources: {reservations: {devices: [{driver: nvidia, count: all, capabilities: [gpu]}]}}

  dask-scheduler:
    <<: *image
    command: [dask, scheduler, --no-dashboard, --host, *scheduler]
    environment: *dask

  dask-worker:
    <<: *image
    command: [dask, worker, --no-dashboard, --nthreads=1, *scheduler]
    environment:
      <<: [*store, *dask]
      HF_HUB_OFFLINE: "1"
    depends_on: [dask-scheduler]
    deploy: {replicas: 2}

  search:
    <<: *image
    # It exits, and is started again, until the first index is live.
    command: [tuwen, serve, --host=0.0.0.0, --workspace, *workspace]
    environment:
      <<: *store
      TUWEN_TOKEN: ${SEARCH_TOKEN:?new-secrets.sh makes it}
      HF_ENDPOINT:
    working_dir: /input
    volumes: [./input:/input:ro, search:/home/tuwen]
    ports: [127.0.0.1:8642:8642]
    depends_on: *after-setup

volumes: {store: {}, postgres: {}, worker: {}, gpu-worker: {}, search: {}}
