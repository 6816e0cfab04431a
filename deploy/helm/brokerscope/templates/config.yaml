apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  brokerscope.yaml: |
    {{- $config := include "brokerscope.config" . }}
    {{- if .Values.config }}
    {{- $config = mergeOverwrite (fromYaml $config) .Values.config | toYaml }}
    {{- end }}
    {{- $config | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-env
data:
  {{- range $name, $value := .Values.env }}
  {{ $name }}: {{ $value | quote }}
  {{- end }}
