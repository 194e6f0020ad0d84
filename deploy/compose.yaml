# NOT RUN: the project has never started this file. See docs/deployment.md.
name: rolesql

services:
  rolesql:
    build: {context: .., dockerfile: deploy/Dockerfile}
    deploy: {replicas: 2}
    # On loopback, since this example has no TLS.
    ports: ["127.0.0.1:50051-50052:50051"]
    environment:
      DATABASE_URL: ${DATABASE_URL:?a read-only login to the database that questions are about}
      APP_KEY_SHA256: ${APP_KEY_SHA256:?from rolesql key new}
      ADMIN_KEY_SHA256: ${ADMIN_KEY_SHA256:?from rolesql key new}
      STATE_PASSWORD: ${STATE_PASSWORD:?choose one}
      VLLM_API_KEY: ${VLLM_API_KEY:?choose one}
    volumes:
      - ./config:/etc/rolesql:ro
      - cache:/cache
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    depends_on:
      state: {condition: service_healthy}
      vllm: {condition: service_healthy}
    stop_grace_period: 30s
    restart: unless-stopped

  state:
    image: postgres:17
    environment:
      POSTGRES_USER: rolesql
      POSTGRES_PASSWORD: ${STATE_PASSWORD}
    volumes: ["state:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=rolesql]
      interval: 5s
      retries: 20
    restart: unless-stopped

  vllm:
    image: vllm/vllm-openai:${VLLM_TAG:-v0.32.0}
    # The flags with which rolesql starts vLLM itself.
    command: >-
      Qwen/Qwen3.5-9B --enable-lora --max-loras 2 --max-lora-rank 64 --api-server-count 1 --enable-prefix-caching
      --enable-prompt-tokens-details --language-model-only --max-model-len 32768 --max-num-seqs 64
    environment:
      VLLM_API_KEY: ${VLLM_API_KEY}
      VLLM_ALLOW_RUNTIME_LORA_UPDATING: "1"
      VLLM_NO_USAGE_STATS: "1"
    volumes:
      - weights:/root/.cache/huggingface
      # vLLM reads a release's adapter from the path where rolesql unpacked it.
      - cache:/cache:ro
    shm_size: 8gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 60m # the first start downloads the weights
    restart: unless-stopped

volumes: {state: {}, weights: {}, cache: {}}
