# NOT RUN: checked against the schema, and never applied to a cluster. See docs/deployment.md.
apiVersion: batch/v1
kind: CronJob
metadata: {name: rolesql-evolve}
spec:
  schedule: 0 1 * * *
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600 # a missed night is skipped, and not made up for in working hours
  jobTemplate:
    spec:
      activeDeadlineSeconds: 21600
      # A pod that is lost, or meets an outage (4), is replaced and resumes. A breach or a bad set-up would recur.
      backoffLimit: 6
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: evolve, operator: In, values: [1, 2]}
      template:
        metadata: {labels: {app: rolesql, part: evolve}}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: evolve
              image: registry.example.com/rolesql-evolve:0.1.0
              args: [evolve, run, --minutes, "300"]
              envFrom: [{secretRef: {name: rolesql}}]
              env: [{name: HOME, value: /tmp}]
              # It rewords, scores and samples on the model servers. This GPU is for training.
              resources:
                requests: {cpu: "4", memory: 48Gi}
                limits: {nvidia.com/gpu: 1}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/rolesql, readOnly: true}
                - {name: cache, mountPath: /cache}
                - {name: evolve, mountPath: /evolve}
                - {name: tmp, mountPath: /tmp}
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - name: config
              projected: {sources: [{configMap: {name: rolesql}}, {configMap: {name: rolesql-policy}}]}
            - {name: cache, persistentVolumeClaim: {claimName: rolesql-cache}}
            - {name: evolve, persistentVolumeClaim: {claimName: rolesql-evolve}}
            - {name: tmp, emptyDir: {}}
            - {name: shm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
