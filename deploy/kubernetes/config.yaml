# NOT RUN: checked against the schema, and never applied to a cluster. See docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: rolesql}
data:
  rolesql.yaml: |
    databases:
      company:
        url: ${DATABASE_URL}
        policy: policy.yaml # from the ConfigMap rolesql-policy
    model:
      backend: vllm
      name: Qwen/Qwen3.5-9B
      # Each pod by its name, and not the Service: every one must be given each adapter.
      url:
        - http://rolesql-models-0.rolesql-models:8000/v1
        - http://rolesql-models-1.rolesql-models:8000/v1
      api_key: ${VLLM_API_KEY}
    state: ${STATE_URL}
    profiles: /tmp/profiles # each replica makes its own, since this folder is read-only
    identity:
      keys:
        app:
          sha256: ${APP_KEY_SHA256}
          roles: [staff] # the roles in your policy that the app may act for
        admin:
          sha256: ${ADMIN_KEY_SHA256}
          admin: true
    evolve:
      folder: /evolve/archives
      role: staff # the role that the nightly job reads data as
      editor: # rewords the composed questions
        backend: vllm
        name: Qwen/Qwen3.5-9B
        url: http://rolesql-models-0.rolesql-models:8000/v1
        api_key: ${VLLM_API_KEY}
      editors: [structure, memory] # so that it writes no prompts and no code
      training: {method: lora, rank: 32, batch: 4, passes: 2, recompute: true} # for one card of 80 GB
