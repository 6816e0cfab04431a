apiVersion: v1
kind: Service
metadata:
  name: lavinmq
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: lavinmq }
  ports:
    - { name: amqp, port: 5672 }
    - { name: management, port: 15672 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: lavinmq
spec:
  serviceName: lavinmq
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: lavinmq }
  template:
    metadata:
      # The label `brokerscope` keeps a central gateway from watching this pod too.
      labels: { app.kubernetes.io/name: lavinmq, brokerscope: sidecar }
    spec:
      automountServiceAccountToken: false
      securityContext: { fsGroup: 1000 }
      containers:
        - name: lavinmq
          image: cloudamqp/lavinmq:2.9.1
          ports: [{ name: amqp, containerPort: 5672 }, { name: management, containerPort: 15672 }]
          readinessProbe: { tcpSocket: { port: amqp } }
          volumeMounts: [{ name: data, mountPath: /var/lib/lavinmq }]
        - name: brokerscope
          image: brokerscope
          # A pod is ready only while all its containers are, so the sidecar has no probes and restarts in place.
          args: [run, --watch]
          env:
            - { name: BROKERSCOPE_CONFIG, value: /etc/brokerscope/brokerscope.yaml }
            - { name: BROKERSCOPE_RESTART, value: always }
          # These are optional, so that a missing one cannot keep the broker's pod from starting.
          envFrom:
            - configMapRef: { name: brokerscope-lavinmq-env, optional: true }
            - secretRef: { name: brokerscope, optional: true }
          ports: [{ name: brokerscope, containerPort: 9464 }]
          resources:
            requests: { cpu: 10m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: brokerscope-config, mountPath: /etc/brokerscope }
            - { name: brokerscope-state, mountPath: /var/lib/brokerscope }
            - { name: data, mountPath: /var/lib/lavinmq, readOnly: true }
      volumes:
        - { name: brokerscope-config, configMap: { name: brokerscope-lavinmq, optional: true } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 10Gi } } }
    - metadata: { name: brokerscope-state }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 2Gi } } }
