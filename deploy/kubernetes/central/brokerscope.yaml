# The kubelet's probes come from outside the pod.
server: { listen: ":9464" }
shard:
  index: ${POD_NAME}
  count: ${REPLICAS}
host: false
# One for each replica, so that every page shows whole clusters.
peers:
  - http://brokerscope-0.brokerscope:9464
  - http://brokerscope-1.brokerscope:9464
  - http://brokerscope-2.brokerscope:9464
# The labels are those that each broker's operator gives its pods. With NAMESPACE empty, every namespace is searched.
discovery:
  - type: kubernetes
    namespaces: ${NAMESPACE:-}
    selector: app.kubernetes.io/component=rabbitmq,brokerscope!=sidecar
    cluster_label: app.kubernetes.io/name
    broker:
      type: rabbitmq
      # For queue states, put a monitoring user into the Secret brokerscope:
      # management: { username: "${RABBITMQ_USERNAME}", password: "${RABBITMQ_PASSWORD}" }
  - type: kubernetes
    namespaces: ${NAMESPACE:-}
    selector: app.kubernetes.io/name in (lavinmq,lavinmq-operator),brokerscope!=sidecar
    cluster_label: app.kubernetes.io/instance
    broker: { type: lavinmq }
  - type: kubernetes
    namespaces: ${NAMESPACE:-}
    selector: app.kubernetes.io/name=pubsubpluseventbroker,app.kubernetes.io/component=brokernode
    cluster_label: app.kubernetes.io/instance
    broker: { type: solace, username: "${SOLACE_USERNAME:-monitor}", password: "${SOLACE_PASSWORD:-}" }
exporters:
  - { type: otlp, endpoint: "http://otel-collector:4318" }
