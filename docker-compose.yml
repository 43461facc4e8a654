# The shop demo in containers:
#
#   docker compose run --rm --build compare    replicates under load, then compares every row
#   docker compose run --rm wait tail          shows the last records
#   docker compose down -v                     removes it all
#
# No port is published, so the password guards nothing outside the project's own network.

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
  volumes:
    - ./examples/shop/millrace.yml:/etc/millrace/millrace.yml:ro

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
    <<: *millrace
    command: [capture]
    restart: unless-stopped
    depends_on:
      source: {condition: service_healthy}
      kafka: {condition: service_healthy}

  apply:
    <<: *millrace
    command: [apply]
    restart: unless-stopped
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
      capture: {condition: service_started}
      apply: {condition: service_started}
      load: {condition: service_completed_successfully}

  compare:
    <<: *client
    command: [bash, /shop/compare.sh, /fingerprint.sql]
    depends_on:
      wait: {condition: service_completed_successfully}
