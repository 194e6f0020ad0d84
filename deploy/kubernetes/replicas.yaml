# NOT RUN: checked against the schema, and never applied to a cluster. See docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata: {name: rolesql}
spec:
  replicas: 2
  selector: {matchLabels: {app: rolesql, part: replica}}
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  template:
    metadata: {labels: {app: rolesql, part: replica}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 35 # five for clients to move, and 25 for the calls under way
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: rolesql, part: replica}}
      containers:
        - name: rolesql
          image: registry.example.com/rolesql:0.1.0
          args: [serve, --listen, "0.0.0.0:50051", --metrics, "0.0.0.0:9464"]
          envFrom: [{secretRef: {name: rolesql}}]
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          # It listens once it has read every database, policy and model.
          startupProbe: {tcpSocket: {port: grpc}, periodSeconds: 2, failureThreshold: 300}
          livenessProbe: {tcpSocket: {port: grpc}}
          # Not the model's health: Check and Execute work without it. This probe cannot speak TLS.
          readinessProbe: {grpc: {port: 50051, service: state}, periodSeconds: 5}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/rolesql, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          projected: {sources: [{configMap: {name: rolesql}}, {configMap: {name: rolesql-policy}}]}
        - {name: cache, persistentVolumeClaim: {claimName: rolesql-cache}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: rolesql}
spec:
  clusterIP: None # so that a gRPC client or a mesh can balance by request
  selector: {app: rolesql, part: replica}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
    - {name: metrics, port: 9464}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: rolesql}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: rolesql, part: replica}}
