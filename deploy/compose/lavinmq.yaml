server:
  listen: ":9464"
  token: ${file:/run/token/token}
brokers:
  - type: lavinmq
    management: { username: guest, password: guest }
