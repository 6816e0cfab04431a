server:
  listen: ":9464"
  token: ${file:/run/token/token}
brokers:
  - type: rabbitmq
    management: { username: guest, password: guest }
