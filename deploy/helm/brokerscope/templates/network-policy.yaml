{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: {{ .Release.Name }} }
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 9464 }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: {{ .Release.Name }} }
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
