# NOT RUN: checked against the schema, and never applied to a cluster. See docs/deployment.md.
# vLLM reads an adapter from the path where rolesql has it, so both volumes need a class that several nodes can mount.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: rolesql-cache} # the adapters of releases, and the nightly job's base model
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: rolesql-evolve} # the archive, with its questions and the gate's ledger: back it up
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 50Gi}}
