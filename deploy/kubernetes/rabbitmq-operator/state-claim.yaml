# Moves the sidecar's state from an emptyDir to a volume claim. Kubernetes allows this only for a new cluster.
- op: remove
  path: /spec/override/statefulSet/spec/template/spec/volumes/1
- op: add
  path: /spec/override/statefulSet/spec/volumeClaimTemplates
  value:
    # This list replaces the operator's, so the broker's own claim is repeated.
    - metadata: { name: persistence }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 10Gi } } }
    - metadata: { name: brokerscope-state }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 2Gi } } }
