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
  # While the gateway has no fresh figure it answers 503, and KEDA falls back to this many workers.
  fallback: { failureThreshold: 4, replicas: 4 }
  triggers:
    - type: metrics-api
      metricType: AverageValue
      metadata:
        # KEDA asks from its own namespace, so the address names the gateway's. The vhost / is written %2F.
        url: http://brokerscope.default:9464/api/queue?vhost=shop&name=orders.fulfilment
        # Ready and unacknowledged together, so that the last worker stays until it has finished.
        valueLocation: depth
        targetValue: "100"
        # With server.token, add `authMode: bearer` here, and a TriggerAuthentication that supplies `token`.
