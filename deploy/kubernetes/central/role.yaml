# Generated from deploy/helm/brokerscope by tools/package/central-base.ts.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: brokerscope
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: brokerscope
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: brokerscope
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: brokerscope }
subjects:
  - kind: ServiceAccount
    name: brokerscope
