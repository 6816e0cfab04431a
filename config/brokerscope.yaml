# yaml-language-server: $schema=./brokerscope.schema.json
#
# Check this file with `brokerscope validate FILE`, and reload it with SIGHUP.
# Any value may hold ${VAR}, ${VAR:-default} or ${file:PATH}. docs/reference/configuration.md lists every key.
# A relative PATH starts at this file's folder. The systemd service needs secret files in the group brokerscope, with mode 640.

interval: 15s

# Holds the backlog. Default: $STATE_DIRECTORY, else ~/.local/state/brokerscope.
# state_dir: /var/lib/brokerscope

# normalized gives all brokers the same metric names, native keeps each broker's own, and both exports both.
naming: normalized

# Labels for every point.
# labels:
#   env: prod

server:
  listen: 127.0.0.1:9464
  # If you listen beyond loopback, set both of these.
  # token: ${file:secrets/token}
  # tls: { cert_file: /etc/brokerscope/tls.crt, key_file: /etc/brokerscope/tls.key }

# In a container, mount the host's root at /hostfs and name it here. `host: false` turns host metrics off.
host:
  root: /

brokers:
  - type: rabbitmq # or lavinmq
    url: http://127.0.0.1:15692 # the Prometheus port
    # node: mq-1
    # cluster: orders
    # data_dir: /var/lib/rabbitmq
    # vhosts: [production]
    # queues: { exclude: ["amq.gen-*"], max: 5000 }
    # management:
    #   url: http://127.0.0.1:15672
    #   username: monitor
    #   password: ${file:secrets/mq-password}
    # Under systemd, this log needs a drop-in with SupplementaryGroups=rabbitmq.
    # logs: { file: /var/log/rabbitmq/rabbit@mq-1.log }

  # - type: solace
  #   url: https://solace-a:943
  #   username: monitor
  #   password: ${SOLACE_PASSWORD}

# Any other Prometheus endpoint, fetched from a url or pushed to /ingest/NAME.
# scrapes:
#   - { name: proxy, url: "http://127.0.0.1:9100/metrics" }
#   - { name: backup, push: true, interval: 1h }

# Without this section, metrics go wherever OTEL_EXPORTER_OTLP_ENDPOINT points, and nowhere if it is unset.
# exporters:
#   - type: otlp
#     endpoint: http://127.0.0.1:4318
#     headers:
#       x-api-key: ${file:secrets/otlp-key}
