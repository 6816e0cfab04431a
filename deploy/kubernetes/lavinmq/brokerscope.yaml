# The status page and /metrics can be reached from outside the pod.
server: { listen: ":9464" }
brokers:
  - type: lavinmq
    # For queue states, mount the Secret of a monitoring user (docs/lavinmq.md):
    # management: { username: monitor, password: "${file:/run/secrets/monitor/password}" }
exporters:
  - { type: otlp, endpoint: "http://otel-collector:4318" }
