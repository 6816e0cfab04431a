# Scales the Deployment fulfilment-worker on the depth of one queue, as the gateways of ../central report it.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: fulfilment-worker
spec:
  scaleTargetRef: { name: fulfilment-worker }
  pollingInterval: 15
  minReplicaCount: 0
  maxReplicaCount: 20
  # The gateway answers 503 while its data is stale. KEDA then runs this many workers.
  fallback: { failureThreshold: 4, replicas: 4 }
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        # KEDA runs in another namespace, so the address includes the gateway's namespace. The vhost / is written %2F.
        url: http://brokerscope.default:9464/api/queue?vhost=shop&name=orders.fulfilment
        # The depth includes unacknowledged messages, so the last worker stays until it has finished.
        valueLocation: depth
        targetValue: "100"
        authMode: bearer
      authenticationRef: { name: brokerscope }
---
# The Secret must be in the worker's namespace, and hold the gateways' token.
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: brokerscope
spec:
  secretTargetRef:
    - { parameter: token, name: brokerscope, key: BROKERSCOPE_TOKEN }
