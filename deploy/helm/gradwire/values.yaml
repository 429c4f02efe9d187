image:
  # Required: where you pushed the Dockerfile's image.
  repository: ""
  # The default is VERSION-gpu, or VERSION-cpu.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

gpu:
  enabled: true
  # A server drives one of these. It may be a MIG slice, such as nvidia.com/mig-1g.10gb.
  resource: nvidia.com/gpu
  # For a cluster where NVIDIA's runtime is not the default.
  runtimeClassName: ""

group:
  # Above 1, the servers form a group, with a pod, a GPU, a volume and a Service for each rank.
  size: 1
  # A Secret with ca.crt, which signed the servers' certificate. A self-signed one needs none.
  caSecretName: ""
  # Lets only the group's own pods reach the ports of NCCL and Gloo, which check nobody.
  networkPolicy: true

tls:
  # A Secret with tls.crt and tls.key.
  secretName: ""
  # A Secret with ca.crt. Clients must then show a certificate that it signed.
  clientCaSecretName: ""

tokens:
  # A Secret whose key `tokens` holds lines of TENANT TOKEN.
  secretName: ""

# Serve without TLS or without authentication.
allowInsecure: false

# More of the server's flags, such as {tenant-memory-limit: 8GiB, max-handles: 10000}.
flags: {}

persistence:
  # Without it, saved state ends with the pod.
  enabled: true
  size: 20Gi
  # The default is the cluster's.
  storageClassName: ""

service:
  type: ClusterIP
  port: 50051
  annotations: {}

monitoring:
  # These two need the Prometheus Operator. The rules cover every server, so one release has them.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # Added to those three, for whatever selects them.
  labels: {}

# The GPU is added to these.
resources:
  requests:
    cpu: "1"
    memory: 2Gi

# For loading saved state.
startupSeconds: 600
# For running calls to finish, and then the last save.
terminationGracePeriodSeconds: 120

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
