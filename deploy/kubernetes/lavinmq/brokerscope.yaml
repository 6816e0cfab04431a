# The server listens on loopback, where `kubectl port-forward` reaches it. To reach it from other pods, put
# BROKERSCOPE_LISTEN=:9464 and BROKERSCOPE_TOKEN in the Secret brokerscope.
brokers:
  - type: lavinmq
    # To read the management API, put a monitoring user's login in the Secret brokerscope, and uncomment this line:
    # management: { username: "${LAVINMQ_USERNAME}", password: "${LAVINMQ_PASSWORD}" }
