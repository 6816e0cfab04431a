# A JSON patch that adds the sidecar to a RabbitmqCluster. It adds no volume claim, so it also suits an existing cluster.
- op: add
  path: /spec/override/statefulSet
  value:
    spec:
      template:
        metadata:
          # This label keeps a central gateway from watching these pods too.
          labels: { brokerscope: sidecar }
        spec:
          containers:
            # The operator and kubectl take the first container to be the broker.
            - name: rabbitmq
            # A pod is ready only while all its containers are, so the sidecar has no probes and restarts in place.
            - name: brokerscope
              image: brokerscope:0.3.0
              args: [run, --watch]
              env:
                - { name: BROKERSCOPE_CONFIG, value: /etc/brokerscope/brokerscope.yaml }
                - { name: BROKERSCOPE_RESTART, value: always }
                - name: RABBITMQ_CLUSTER
                  valueFrom: { fieldRef: { fieldPath: "metadata.labels['app.kubernetes.io/name']" } }
              # These are optional, so that a missing one cannot keep the broker's pod from starting.
              envFrom:
                - configMapRef: { name: brokerscope-rabbitmq-env, optional: true }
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
                - { name: persistence, mountPath: /var/lib/rabbitmq, readOnly: true }
          volumes:
            - { name: brokerscope-config, configMap: { name: brokerscope-rabbitmq, optional: true } }
            - { name: brokerscope-state, emptyDir: {} }
