# LavinMQ and RabbitMQ, each with a sidecar and some traffic, pushing OTLP to Prometheus, with Grafana in front.
#
#   docker compose up --build                     Grafana on http://127.0.0.1:3000
#   docker compose --profile solace up --build    also starts a Solace broker
#   docker compose run --rm token                 prints the password of the status pages
#
# The logins here are the images' defaults, so every port is published on loopback only.
name: brokerscope

# An idle container that owns the network which a broker shares with its sidecar, as in a Kubernetes pod. A sidecar
# that joined the broker's own network would lose it when the broker restarts.
x-network: &network
  image: busybox:1.37
  command: [sleep, infinity]
  init: true
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

x-sidecar: &sidecar
  build: .
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    token: { condition: service_completed_successfully }
  environment:
    BROKERSCOPE_CONFIG: /etc/brokerscope.yaml
    OTEL_EXPORTER_OTLP_ENDPOINT: http://prometheus:9090/api/v1/otlp

# Publishes a little faster than it consumes, so that there is a growing queue to look at.
x-traffic: &traffic
  image: cloudamqp/lavinmq:2.9.1
  entrypoint: [lavinmqperf, throughput, --queue=orders, --rate=50, --consumer-rate=48, --ack=1, --prefetch=20, --quiet]
  healthcheck: { disable: true }
  restart: unless-stopped

services:
  # Generates the status pages' token at the first start, and prints it.
  token:
    image: busybox:1.37
    command: [sh, -c, "cd /run/token; [ -s token ] || head -c 24 /dev/urandom | base64 >token; cat token"]
    network_mode: none
    read_only: true
    cap_drop: [ALL]
    logging: { driver: none }
    volumes: ["token:/run/token"]

  lavinmq-network:
    <<: *network
    hostname: lavinmq
    networks: { default: { aliases: [lavinmq] } }
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672", "127.0.0.1:9464:9464"]
  lavinmq:
    image: cloudamqp/lavinmq:2.9.1
    network_mode: service:lavinmq-network
    volumes: ["lavinmq-data:/var/lib/lavinmq"]
  lavinmq-sidecar:
    <<: *sidecar
    network_mode: service:lavinmq-network
    volumes:
      - ./deploy/compose/lavinmq.yaml:/etc/brokerscope.yaml:ro
      - lavinmq-data:/var/lib/lavinmq:ro
      - lavinmq-state:/var/lib/brokerscope
      - token:/run/token:ro
  lavinmq-traffic:
    <<: *traffic
    network_mode: service:lavinmq-network

  rabbitmq-network:
    <<: *network
    hostname: rabbitmq
    networks: { default: { aliases: [rabbitmq] } }
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672", "127.0.0.1:9465:9464"]
  rabbitmq:
    image: rabbitmq:4-management
    network_mode: service:rabbitmq-network
    volumes: ["rabbitmq-data:/var/lib/rabbitmq"]
  rabbitmq-sidecar:
    <<: *sidecar
    network_mode: service:rabbitmq-network
    volumes:
      - ./deploy/compose/rabbitmq.yaml:/etc/brokerscope.yaml:ro
      - rabbitmq-data:/var/lib/rabbitmq:ro
      - rabbitmq-state:/var/lib/brokerscope
      - token:/run/token:ro
  rabbitmq-traffic:
    <<: *traffic
    network_mode: service:rabbitmq-network

  solace-network:
    <<: *network
    profiles: [solace]
    hostname: solace
    networks: { default: { aliases: [solace] } }
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9466:9464"]
  solace:
    profiles: [solace]
    image: solace/solace-pubsub-standard:latest
    network_mode: service:solace-network
    shm_size: 1g
    ulimits:
      nofile: { soft: 2448, hard: 1048576 }
    environment:
      username_admin_globalaccesslevel: admin
      username_admin_password: admin
      username_monitor_globalaccesslevel: read-only
      username_monitor_password: monitor
  solace-sidecar:
    <<: *sidecar
    profiles: [solace]
    network_mode: service:solace-network
    volumes:
      - ./deploy/compose/solace.yaml:/etc/brokerscope.yaml:ro
      - solace-state:/var/lib/brokerscope
      - token:/run/token:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --web.enable-otlp-receiver]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./config/rules.yml:/etc/prometheus/rules.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/brokerscope.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/brokerscope.yml:ro
      - ./deploy/compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/brokerscope.yml:ro
      - ./config/grafana:/etc/dashboards:ro

volumes:
  token:
  lavinmq-data:
  lavinmq-state:
  rabbitmq-data:
  rabbitmq-state:
  solace-state:
