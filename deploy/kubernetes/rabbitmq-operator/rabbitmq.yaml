apiVersion: rabbitmq.com/v1beta1
kind: RabbitmqCluster
metadata:
  name: rabbitmq
spec:
  replicas: 3
  override:
    statefulSet:
      spec:
        template:
          metadata:
            # Keeps a central gateway from watching these pods too.
            labels: { brokerscope: sidecar }
          spec:
            containers:
              # The operator keeps this order, and it and kubectl take the first container for the broker.
              - name: rabbitmq
              - name: brokerscope
                image: brokerscope
                # A pod is ready only while all its containers are. So this one has no probe, and a shell keeps it running
                # through a crash or an invalid file.
                command:
                  - sh
                  - -c
                  - trap 'kill $!; wait; exit 0' TERM; while :; do brokerscope run & wait $!; sleep 5 & wait $!; done
                env:
                  - { name: BROKERSCOPE_CONFIG, value: /etc/brokerscope/brokerscope.yaml }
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
                  - { name: persistence, mountPath: /var/lib/rabbitmq, readOnly: true }
            volumes:
              - { name: brokerscope-config, configMap: { name: brokerscope-rabbitmq } }
        # An override replaces the operator's own claim, so that one is repeated here.
        volumeClaimTemplates:
          - metadata: { name: persistence }
            spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 10Gi } } }
          - metadata: { name: brokerscope-state }
            spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 2Gi } } }
