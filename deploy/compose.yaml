# One machine: a broker, two workers, two builders and Prometheus. README.md says how to make the tokens.
name: daypack

x-settings: &settings
  DAYPACK_SPEC: ${DAYPACK_SPEC:-study}
  DAYPACK_KAFKA: kafka:9092
  DAYPACK_SESSION_TIMEOUT_S: "45"

x-daypack: &daypack
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  depends_on: [kafka]  # Both commands keep trying until the broker answers.
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-worker: &worker
  <<: *daypack
  command: [worker, --host=0.0.0.0, --metrics-port=9100]
  environment: *settings
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/readyz')"]
    interval: 10s
    start_period: 2m

x-builder: &builder
  <<: *daypack
  command: [serve, --host=0.0.0.0, --port=8000]
  environment:
    <<: *settings
    # /metrics takes a token of any scope. Prometheus gets one that cannot read packets.
    DAYPACK_PUBLISH_TOKEN: ${DAYPACK_PUBLISH_TOKEN:?see deploy/README.md} ${PROMETHEUS_TOKEN:?see deploy/README.md}
    DAYPACK_READ_TOKEN: ${DAYPACK_READ_TOKEN:?see deploy/README.md}
    DAYPACK_ADMIN_TOKEN: ${DAYPACK_ADMIN_TOKEN:?see deploy/README.md}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 10s
    start_period: 10m

services:
  # It has no authentication and holds every event, so it publishes no port.
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    stop_grace_period: 1m
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "4"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: "4"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      # Kafka leaves durability to replicas. A lone broker has none, so it syncs before it acknowledges.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: "1"
    volumes: ["kafka:/var/lib/kafka/data"]

  worker-1:
    <<: *worker
    volumes: ["worker-1:/var/lib/daypack"]
  worker-2:
    <<: *worker
    volumes: ["worker-2:/var/lib/daypack"]

  builder-1:
    <<: *builder
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["builder-1:/var/lib/daypack"]
  builder-2:
    <<: *builder
    ports: ["127.0.0.1:8001:8000"]
    volumes: ["builder-2:/var/lib/daypack"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    secrets: [prometheus-token]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

secrets:
  prometheus-token: {environment: PROMETHEUS_TOKEN}

volumes:
  kafka:
  worker-1:
  worker-2:
  builder-1:
  builder-2:
  prometheus:
