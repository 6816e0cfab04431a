image:
  # No image is published. Build the Dockerfile, push the image to your registry, and name it here.
  repository: brokerscope
  # Default: the chart's appVersion.
  tag: ""
  pullSecrets: []

# The replicas split the brokers among them. Change the number here, since `kubectl scale` does not tell the pods.
replicas: 3

discovery:
  # Look for brokers in every namespace, through a ClusterRole. Otherwise only in the release's namespace.
  allNamespaces: false
  # Read the management API, with RABBITMQ_USERNAME and RABBITMQ_PASSWORD from `envSecret`.
  rabbitmqManagement: false
  # Read the management API, with LAVINMQ_USERNAME and LAVINMQ_PASSWORD from `envSecret`.
  lavinmqManagement: false

# Variables for the gateway, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}
# A Secret of yours whose keys become variables too. Default: the Secret named like the release, if it exists.
envSecret: ""

# Keys of brokerscope.yaml, such as `notify`. They are merged into the chart's configuration, and a list replaces the chart's.
config: {}
# Restart the pods when `env` or `config` changes.
restartOnConfigChange: true

token:
  # A Secret of yours with the key BROKERSCOPE_TOKEN. By default the chart generates a token and keeps it on upgrades.
  existingSecret: ""

networkPolicy:
  enabled: true
  # Who may reach port 9464 besides the replicas, as `from` entries of a NetworkPolicy.
  from: []

# The volume of each replica, for its backlog and saved state. Kubernetes forbids changing these after the installation.
storage:
  size: 2Gi
  className: ""

resources:
  requests: { cpu: 10m, memory: 256Mi }
  limits: { memory: 1Gi }
nodeSelector: {}
tolerations: []
affinity: {}
