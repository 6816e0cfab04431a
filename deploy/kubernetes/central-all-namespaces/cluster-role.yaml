apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokerscope
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: brokerscope
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: brokerscope }
subjects:
  - { kind: ServiceAccount, name: brokerscope }
