# Copy this folder, and set your namespace, image and backend.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: messaging
resources: [../central]
images:
  - { name: brokerscope, newName: registry.example.com/brokerscope }
configMapGenerator:
  - name: brokerscope-env
    behavior: merge
    literals: [OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.monitoring:4318]
