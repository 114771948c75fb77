# docs/guides/deploy.md explains this file. Start it with: docker compose up -d --build
name: rldeck

x-rldeck: &rldeck
  # The secrets service builds it.
  image: rldeck
  pull_policy: never
  init: true
  restart: unless-stopped
  env_file: [{path: .env, required: false}]
  environment:
    RLDECK_SECRET_KEY_FILE: /secrets/secret-key
    RLDECK_DATABASE_URL_FILE: /secrets/database-url
    RLDECK_REDIS_URL_FILE: /secrets/redis-url
    RLDECK_STORAGE_URL: ${RLDECK_STORAGE_URL:-file:///snapshots}
    RLDECK_PUBLIC_URL: ${RLDECK_PUBLIC_URL:-}
    RLDECK_PLUGINS: ${RLDECK_PLUGINS:-}
  volumes:
    - secrets:/secrets:ro
    - snapshots:/snapshots
    - data:/data
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *rldeck
  # Longer than RLDECK_STOP_SECONDS, so that runs can save before the container is killed.
  stop_grace_period: 150s
  healthcheck:
    test: [CMD, rldeck, manage, alive, worker]
    interval: 60s
    start_period: 60s

services:
  secrets:
    build:
      context: .
      args: &build-args
        BASE: ${RLDECK_BASE_IMAGE:-python:3.12-slim}
        TORCH_INDEX: ${RLDECK_TORCH_INDEX:-https://download.pytorch.org/whl/cpu}
        EXTRAS: postgres,s3${RLDECK_EXTRAS:+,}${RLDECK_EXTRAS:-}
    image: rldeck
    pull_policy: build
    command: [rldeck, manage, secrets, /secrets]
    volumes:
      - secrets:/secrets

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rldeck
      POSTGRES_PASSWORD_FILE: /secrets/postgres-password
    volumes:
      - secrets:/secrets:ro
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rldeck]
      interval: 5s
      start_period: 60s
    depends_on:
      secrets: {condition: service_completed_successfully}

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, /secrets/redis.conf]
    volumes:
      - secrets:/secrets:ro
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis-password) redis-cli ping | grep -q PONG"]
      interval: 5s
    depends_on:
      secrets: {condition: service_completed_successfully}

  migrate:
    <<: *rldeck
    command: [rldeck, manage, prepare]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *rldeck
    command: [rldeck, manage, serve, --host=0.0.0.0, --port=8000]
    ports:
      - "${RLDECK_LISTEN:-127.0.0.1:8000}:8000"
    healthcheck:
      # By the shell, since Podman would split an argument at its spaces.
      test: python -c "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"
      interval: 15s
      start_period: 60s

  scheduler:
    <<: *rldeck
    command: [rldeck, manage, schedule]
    healthcheck:
      test: [CMD, rldeck, manage, alive, scheduler]
      interval: 60s
      start_period: 30s

  worker:
    <<: *worker
    # The empty name is that of no profile. With --profile gpu, two workers would each offer the whole host.
    profiles: ["", cpu]
    command: [rldeck, worker, --name=cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args:
        <<: *build-args
        TORCH_INDEX: ${RLDECK_GPU_TORCH_INDEX:-https://pypi.org/simple}
    image: rldeck-gpu
    pull_policy: build
    command: [rldeck, worker, --name=gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  secrets:
  postgres:
  snapshots:
  data:
