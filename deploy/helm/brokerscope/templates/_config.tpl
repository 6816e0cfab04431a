{{/* The gateway's configuration, before the value `config` is merged into it. */}}
{{- define "brokerscope.config" -}}
server:
  # The kubelet's probes and the other replicas connect from outside the pod.
  listen: ":9464"
  token: ${BROKERSCOPE_TOKEN}
shard:
  index: ${POD_NAME}
  count: ${REPLICAS}
host: false
# One peer for each replica, so that every replica's status page shows whole clusters.
peers:
{{- range until (int .Values.replicas) }}
  - http://{{ $.Release.Name }}-{{ . }}.{{ $.Release.Name }}:9464
{{- end }}
# The selectors match the labels that each broker's operator sets. If NAMESPACE is empty, every namespace is searched.
discovery:
  - type: kubernetes
    namespaces: ${NAMESPACE:-}
    selector: app.kubernetes.io/component=rabbitmq,brokerscope!=sidecar
    cluster_label: app.kubernetes.io/name
    broker:
      type: rabbitmq
      {{ if not .Values.discovery.rabbitmqManagement }}# {{ end }}management: { username: "${RABBITMQ_USERNAME}", password: "${RABBITMQ_PASSWORD}" }
  - type: kubernetes
    namespaces: ${NAMESPACE:-}
    selector: app.kubernetes.io/name in (lavinmq,lavinmq-operator),brokerscope!=sidecar
    cluster_label: app.kubernetes.io/instance
    broker:
      type: lavinmq
      {{ if not .Values.discovery.lavinmqManagement }}# {{ end }}management: { username: "${LAVINMQ_USERNAME}", password: "${LAVINMQ_PASSWORD}" }
  - type: kubernetes
    namespaces: ${NAMESPACE:-}
    selector: app.kubernetes.io/name=pubsubpluseventbroker,app.kubernetes.io/component=brokernode
    cluster_label: app.kubernetes.io/instance
    broker: { type: solace, username: "${SOLACE_USERNAME:-monitor}", password: "${SOLACE_PASSWORD:-}" }
{{- end }}
