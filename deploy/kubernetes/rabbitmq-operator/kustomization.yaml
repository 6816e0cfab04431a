apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rabbitmq.yaml]
# A hash in a ConfigMap's name would restart the broker at every edit. The sidecar reloads its file by itself.
generatorOptions: { disableNameSuffixHash: true }
configMapGenerator:
  - name: brokerscope-rabbitmq
    files: [brokerscope.yaml]
  - name: brokerscope-rabbitmq-env
    literals: [OTEL_EXPORTER_OTLP_ENDPOINT=http://otel-collector:4318]
patches:
  - { target: { kind: RabbitmqCluster }, path: sidecar.yaml }
  - { target: { kind: RabbitmqCluster }, path: state-claim.yaml }
