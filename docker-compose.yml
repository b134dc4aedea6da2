# Put REDIS_PASSWORD and UNBRAID_API_KEYS in .env first. See docs/deploying.md.
x-unbraid: &unbraid
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 20s
  depends_on:
    redis:
      condition: service_healthy

# Each service builds an image of its own name. Those with the same arguments share every layer.
x-build: &build
  context: .
  args:
    TORCH_INDEX: ${TORCH_INDEX:-}

# What the API and the workers both read. An empty value stands for the default.
x-store: &store
  UNBRAID_REDIS_URL: redis://:${REDIS_PASSWORD:?put REDIS_PASSWORD in .env}@redis:6379/0
  UNBRAID_LEASE_SECONDS: ${UNBRAID_LEASE_SECONDS:-}
  UNBRAID_WORKER_MEMORY: ${UNBRAID_WORKER_MEMORY:-}
  AWS_ENDPOINT_URL: ${ARCHIVE_ENDPOINT:-http://s3:8333}
  AWS_REGION: ${ARCHIVE_REGION:-us-east-1}
  AWS_ACCESS_KEY_ID: ${ARCHIVE_KEY_ID:-unbraid}
  AWS_SECRET_ACCESS_KEY: ${ARCHIVE_SECRET:-}

x-worker: &worker
  <<: *unbraid
  environment:
    <<: *store
    UNBRAID_ALIVE_FILE: /tmp/alive
  volumes:
    - archive:/archive
  healthcheck:
    test: ["CMD-SHELL", "find /tmp/alive -mmin -1 | grep -q ."]
    interval: 30s
    timeout: 15s
    start_period: 120s

services:
  # No port is published: only the other services can reach it.
  redis:
    image: redis:7.2-alpine
    user: redis
    restart: unless-stopped
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?put REDIS_PASSWORD in .env}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --auto-aof-rewrite-min-size
      - 512mb
      - --save
      - ""
      - --maxmemory
      - ${REDIS_MEMORY:-4gb}
      - --maxmemory-policy
      - noeviction
      - --hash-max-listpack-value
      - "512"
      - --tcp-keepalive
      - "30"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put REDIS_PASSWORD in .env}
    volumes:
      - data:/data
    healthcheck:
      test: ["CMD-SHELL", "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 5s
      start_period: 120s

  # An S3 server, in place of the volume `archive`. Only its S3 port leaves the container.
  s3:
    profiles: [s3]
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -master.volumePreallocate=false
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: ${ARCHIVE_KEY_ID:-unbraid}
      AWS_SECRET_ACCESS_KEY: ${ARCHIVE_SECRET:-}
    volumes:
      - s3:/data
    healthcheck:
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8333/healthz"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  api:
    <<: *unbraid
    build: *build
    command: ["unbraid", "serve", "--host", "0.0.0.0", "--workers", "0"]
    environment:
      <<: *store
      UNBRAID_API_KEYS: ${UNBRAID_API_KEYS:?put UNBRAID_API_KEYS=owner:key in .env}
      UNBRAID_ARCHIVE_URL: ${UNBRAID_ARCHIVE_URL:-/archive}
      # The API watches the free space here, and refuses new work before the disk is full.
      UNBRAID_REDIS_DIR: /redis
      UNBRAID_ARRAYS_SECONDS: ${UNBRAID_ARRAYS_SECONDS:-}
      UNBRAID_DEADLINE_SECONDS: ${UNBRAID_DEADLINE_SECONDS:-}
      UNBRAID_JOB_SECONDS: ${UNBRAID_JOB_SECONDS:-}
      UNBRAID_PURGE_SECONDS: ${UNBRAID_PURGE_SECONDS:-}
      UNBRAID_QUEUE_DEPTH: ${UNBRAID_QUEUE_DEPTH:-}
      UNBRAID_READERS: ${UNBRAID_READERS:-}
      UNBRAID_READER_MEMORY: ${UNBRAID_READER_MEMORY:-}
      UNBRAID_READER_SECONDS: ${UNBRAID_READER_SECONDS:-}
      UNBRAID_WEBHOOK_HOSTS: ${UNBRAID_WEBHOOK_HOSTS:-}
    volumes:
      - data:/redis:ro
      - archive:/archive
    ports:
      - "${PUBLISH:-127.0.0.1:8000}:8000"
    healthcheck:
      test: ["CMD", "python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
      interval: 10s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *worker
    build: *build
    command: ["unbraid", "worker", "--device", "cpu"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args:
        TORCH_INDEX: ${GPU_TORCH_INDEX:-}
    command: ["unbraid", "worker", "--device", "cuda:0"]
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  data:
  archive:
  s3:
