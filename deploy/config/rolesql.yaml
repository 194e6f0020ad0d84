# For deploy/compose.yaml. Put your policy.yaml beside this file.
databases:
  company:
    url: ${DATABASE_URL}
    policy: policy.yaml
model:
  backend: vllm
  name: Qwen/Qwen3.5-9B
  url: http://vllm:8000/v1
  api_key: ${VLLM_API_KEY}
state: postgresql://rolesql:${STATE_PASSWORD}@state/rolesql
profiles: /tmp/profiles # this folder is read-only, and vLLM can read /cache
identity:
  keys:
    app:
      sha256: ${APP_KEY_SHA256}
      roles: [staff] # the roles in your policy that the app may act for
    admin:
      sha256: ${ADMIN_KEY_SHA256}
      admin: true
