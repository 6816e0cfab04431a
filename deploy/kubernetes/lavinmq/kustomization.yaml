apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [lavinmq.yaml]
images:
  - { name: brokerscope, newTag: 0.3.0 }
# A hash in a ConfigMap's name would restart the broker at every edit. The sidecar reloads its file by itself.
generatorOptions: { disableNameSuffixHash: true }
configMapGenerator:
  - name: brokerscope-lavinmq
    files: [brokerscope.yaml]
  - name: brokerscope-lavinmq-env
    literals: [OTEL_EXPORTER_OTLP_ENDPOINT=http://otel-collector:4318]
