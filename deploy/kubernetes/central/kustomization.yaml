apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The pods need the Secret brokerscope, with the key BROKERSCOPE_TOKEN.
resources: [role.yaml, statefulset.yaml]
configMapGenerator:
  - name: brokerscope
    files: [brokerscope.yaml]
  - name: brokerscope-env
    literals: [OTEL_EXPORTER_OTLP_ENDPOINT=http://otel-collector:4318]
# Keeps the variable REPLICAS equal to the StatefulSet's `replicas`.
replacements:
  - source: { kind: StatefulSet, name: brokerscope, fieldPath: spec.replicas }
    targets:
      - select: { kind: StatefulSet, name: brokerscope }
        fieldPaths: ["spec.template.spec.containers.[name=brokerscope].env.[name=REPLICAS].value"]
