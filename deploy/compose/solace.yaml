server:
  listen: ":9464"
  token: ${file:/run/token/token}
brokers:
  - { type: solace, url: "http://127.0.0.1:8080", username: monitor, password: monitor }
