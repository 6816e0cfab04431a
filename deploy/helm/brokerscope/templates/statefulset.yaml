apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: {{ .Release.Name }} }
  ports:
    - { name: brokerscope, port: 9464 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: {{ .Release.Name }} }
  template:
    metadata:
      labels: { app.kubernetes.io/name: {{ .Release.Name }} }
      {{- if .Values.restartOnConfigChange }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      securityContext: { fsGroup: 1000 }
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{- toYaml $value | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: brokerscope
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          env:
            - { name: BROKERSCOPE_CONFIG, value: /etc/brokerscope/brokerscope.yaml }
            - name: BROKERSCOPE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.token.existingSecret | default (printf "%s-token" .Release.Name) }}
                  key: BROKERSCOPE_TOKEN
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            {{- if not .Values.discovery.allNamespaces }}
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            {{- end }}
            - { name: REPLICAS, value: "{{ .Values.replicas }}" }
          envFrom:
            - configMapRef: { name: {{ .Release.Name }}-env }
            - secretRef: { name: {{ .Values.envSecret | default .Release.Name }}, optional: {{ not .Values.envSecret }} }
          ports: [{ name: brokerscope, containerPort: 9464 }]
          livenessProbe: { httpGet: { path: /healthz, port: brokerscope }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: brokerscope }, timeoutSeconds: 5 }
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: brokerscope-config, mountPath: /etc/brokerscope }
            - { name: brokerscope-state, mountPath: /var/lib/brokerscope }
      volumes:
        - { name: brokerscope-config, configMap: { name: {{ .Release.Name }} } }
  volumeClaimTemplates:
    - metadata: { name: brokerscope-state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ .Values.storage.size }} } }
        {{- with .Values.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
