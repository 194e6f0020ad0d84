# NOT RUN: checked against the schema, and never applied to a cluster. See docs/deployment.md.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: rolesql-models}
spec:
  replicas: 2 # each is listed under `model.url` in config.yaml
  serviceName: rolesql-models
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: rolesql, part: model}}
  template:
    metadata: {labels: {app: rolesql, part: model}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001 # rolesql, which alone may read its adapters
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.32.0
          # The flags with which rolesql starts vLLM itself.
          args: [Qwen/Qwen3.5-9B, --enable-lora, --max-loras, "2", --max-lora-rank, "64", --api-server-count, "1",
            --enable-prefix-caching, --enable-prompt-tokens-details, --language-model-only,
            --max-model-len, "32768", --max-num-seqs, "64"]
          env:
            - {name: VLLM_API_KEY, valueFrom: {secretKeyRef: {name: rolesql, key: VLLM_API_KEY}}}
            - {name: VLLM_ALLOW_RUNTIME_LORA_UPDATING, value: "1"}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: HOME, value: /weights}
            - {name: USER, value: rolesql} # torch asks for a name, and the image has none for this user
          ports: [{name: http, containerPort: 8000}]
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {nvidia.com/gpu: 1}
          # The first start downloads the weights.
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 10, failureThreshold: 360}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: weights, mountPath: /weights}
            - {name: cache, mountPath: /cache, readOnly: true}
            - {name: evolve, mountPath: /evolve, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: cache, persistentVolumeClaim: {claimName: rolesql-cache}}
        - {name: evolve, persistentVolumeClaim: {claimName: rolesql-evolve}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
  volumeClaimTemplates:
    - metadata: {name: weights}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: rolesql-models}
spec:
  clusterIP: None
  selector: {app: rolesql, part: model}
  ports: [{name: http, port: 8000}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: rolesql-models}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: rolesql, part: model}}
---
# vLLM's key guards only some of its paths.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: rolesql-models}
spec:
  podSelector: {matchLabels: {app: rolesql, part: model}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: rolesql}}}]
      ports: [{port: 8000}]
