apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The gateway runs in this namespace, which must exist.
namespace: monitoring
resources: [../central, cluster-role.yaml]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: { name: brokerscope }
      spec:
        template:
          spec:
            containers:
              - { name: brokerscope, env: [{ name: NAMESPACE, $patch: delete }] }
