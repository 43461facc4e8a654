# The shop demo in containers:
#
#   docker compose up --build                      replicates under load, compares every row, stays up
#   docker compose --profile monitoring up         adds Grafana on 127.0.0.1:3000, Prometheus on :9090
#   docker compose run --rm load                   places more orders
#   docker compose run --rm --no-deps wait tail    shows the last records
#   docker compose --profile monitoring down -v    removes it all
#
# The databases' ports are not published, so the password guards nothing outside this network.
# For your own servers, see deploy/docker-compose.yml.

x-databases: &databases
  SOURCE_URL: postgresql://postgres:demo@source:5432/shop
  TARGET_URL: postgresql://postgres:demo@target:5432/shop

x-server: &server
  image: postgres:15
  environment:
    POSTGRES_PASSWORD: demo
    POSTGRES_DB: shop
  healthcheck:
    # Over TCP, since the image runs its first scripts on a server that has only a socket.
    test: [CMD, pg_isready, -h, 127.0.0.1]
    interval: 2s
    retries: 60

x-millrace: &millrace
  build: .
  environment:
    <<: *databases
    KAFKA_BROKERS: kafka:9092
    HTTP_ADDRESS: 0.0.0.0:9187
  volumes:
    - ./examples/shop/millrace.yml:/etc/millrace/millrace.yml:ro

x-stage: &stage
  <<: *millrace
  restart: unless-stopped
  healthcheck:
    test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:9187/readyz"]
    interval: 2s
    retries: 60

x-client: &client
  image: postgres:15
  environment: *databases
  volumes:
    - ./examples/shop:/shop:ro
    - ./scripts/lib/fingerprint.sql:/fingerprint.sql:ro

services:
  source:
    <<: *server
    command: [postgres, -c, wal_level=logical]
    volumes:
      - ./examples/shop/schema.sql:/docker-entrypoint-initdb.d/1-schema.sql:ro
      - ./examples/shop/seed.sql:/docker-entrypoint-initdb.d/2-seed.sql:ro

  target:
    <<: *server
    volumes:
      - ./examples/shop/schema.sql:/docker-entrypoint-initdb.d/1-schema.sql:ro

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: "1"
      KAFKA_LISTENERS: PLAINTEXT://kafka:9092,CONTROLLER://kafka:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
    healthcheck:
      test: [CMD, bash, -c, "echo > /dev/tcp/kafka/9092"]
      interval: 2s
      retries: 60

  capture:
    <<: *stage
    command: [capture]
    depends_on:
      source: {condition: service_healthy}
      kafka: {condition: service_healthy}

  apply:
    <<: *stage
    command: [apply]
    depends_on:
      target: {condition: service_healthy}
      kafka: {condition: service_healthy}

  load:
    <<: *client
    command: [bash, -c, 'pgbench -n -c 4 -R 200 -t 500 -f /shop/load.sql "$$SOURCE_URL"']
    depends_on:
      source: {condition: service_healthy}

  wait:
    <<: *millrace
    command: [wait, --timeout, "300"]
    depends_on:
      capture: {condition: service_healthy}
      apply: {condition: service_healthy}
      load: {condition: service_completed_successfully}

  compare:
    <<: *client
    command: [bash, /shop/compare.sh, /fingerprint.sql]
    depends_on:
      wait: {condition: service_completed_successfully}

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 2s
      retries: 60

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone who reaches the port may look, and there is no account to log in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/millrace.json
    volumes:
      - ./deploy/monitoring/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/monitoring/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:3000/api/health"]
      interval: 2s
      retries: 60
    depends_on:
      prometheus: {condition: service_healthy}
