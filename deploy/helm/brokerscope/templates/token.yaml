{{- if not .Values.token.existingSecret }}
{{- $name := printf "%s-token" .Release.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  BROKERSCOPE_TOKEN: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "BROKERSCOPE_TOKEN" (randAlphaNum 32 | b64enc) }}
{{- end }}
