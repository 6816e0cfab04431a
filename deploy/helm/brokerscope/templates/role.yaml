{{- $kind := ternary "ClusterRole" "Role" .Values.discovery.allNamespaces }}
{{- $name := ternary (printf "%s-%s" .Release.Namespace .Release.Name) .Release.Name .Values.discovery.allNamespaces -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }} }
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}
    {{- if .Values.discovery.allNamespaces }}
    namespace: {{ .Release.Namespace }}
    {{- end }}
