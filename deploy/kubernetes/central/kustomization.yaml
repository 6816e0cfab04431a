apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [role.yaml, statefulset.yaml]
images:
  - { name: brokerscope, newTag: 0.1.0 }
configMapGenerator:
  - name: brokerscope
    files: [brokerscope.yaml]
replacements:
  - source: { kind: StatefulSet, name: brokerscope, fieldPath: spec.replicas }
    targets:
      - select: { kind: StatefulSet, name: brokerscope }
        fieldPaths: ["spec.template.spec.containers.[name=brokerscope].env.[name=REPLICAS].value"]
