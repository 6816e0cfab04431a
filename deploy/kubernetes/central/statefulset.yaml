# Generated from deploy/helm/brokerscope by tools/package/central-base.ts.
apiVersion: v1
kind: Service
metadata:
  name: brokerscope
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: brokerscope }
  ports:
    - { name: brokerscope, port: 9464 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: brokerscope
spec:
  serviceName: brokerscope
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: brokerscope }
  template:
    metadata:
      labels: { app.kubernetes.io/name: brokerscope }
    spec:
      serviceAccountName: brokerscope
      securityContext: { fsGroup: 1000 }
      containers:
        - name: brokerscope
          image: brokerscope:0.3.0
          env:
            - { name: BROKERSCOPE_CONFIG, value: /etc/brokerscope/brokerscope.yaml }
            - name: BROKERSCOPE_TOKEN
              valueFrom:
                secretKeyRef:
                  name: brokerscope
                  key: BROKERSCOPE_TOKEN
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: NAMESPACE, valueFrom: { fieldRef: { fieldPath: metadata.namespace } } }
            - { name: REPLICAS, value: "3" }
          envFrom:
            - configMapRef: { name: brokerscope-env }
            - secretRef: { name: brokerscope, optional: true }
          ports: [{ name: brokerscope, containerPort: 9464 }]
          livenessProbe: { httpGet: { path: /healthz, port: brokerscope }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: brokerscope }, timeoutSeconds: 5 }
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 10m
              memory: 256Mi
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
        - { name: brokerscope-config, configMap: { name: brokerscope } }
  volumeClaimTemplates:
    - metadata: { name: brokerscope-state }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 2Gi } }
