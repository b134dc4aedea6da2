# Put REDIS_PASSWORD and UNBRAID_API_KEYS in .env first. See docs/deploying.md.
x-unbraid: &unbraid
  image: unbraid
  build:
    context: .
    args:
      TORCH_INDEX: ${TORCH_INDEX:-}
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 20s
  depends_on:
    redis:
      condition: service_healthy

x-store: &store
  UNBRAID_REDIS_URL: redis://:${REDIS_PASSWORD:?put REDIS_PASSWORD in .env}@redis:6379/0

x-worker: &worker
  <<: *unbraid
  environment:
    <<: *store
    UNBRAID_ALIVE_FILE: /tmp/alive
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

  api:
    <<: *unbraid
    command: ["unbraid", "serve", "--host", "0.0.0.0", "--workers", "0"]
    environment:
      <<: *store
      UNBRAID_API_KEYS: ${UNBRAID_API_KEYS:?put UNBRAID_API_KEYS=owner:key in .env}
      # The API watches the free space here, and refuses new work before the disk is full.
      UNBRAID_REDIS_DIR: /redis
    volumes:
      - data:/redis:ro
    ports:
      - "${PUBLISH:-127.0.0.1:8000}:8000"
    healthcheck:
      test: ["CMD", "python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/healthz', trust_env=False).raise_for_status()"]
      interval: 10s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *worker
    command: ["unbraid", "worker", "--device", "cpu"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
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
