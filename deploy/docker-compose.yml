# Capture and apply alone, against your own PostgreSQL and Kafka. docs/deployment.md has the steps.

x-stage: &stage
  build: ..
  restart: unless-stopped
  environment:
    PIPELINE: ${PIPELINE:?give the pipeline a name}
    KAFKA_BROKERS: ${KAFKA_BROKERS:?name your brokers as host:port}
    HTTP_ADDRESS: 0.0.0.0:9187
  secrets: [source_url, target_url]
  volumes:
    - ./config:/etc/millrace:ro
    # On disk, since capture keeps large transactions there.
    - /tmp
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:9187/readyz"]
    interval: 10s
    start_period: 1m

services:
  capture:
    <<: *stage
    command: [capture]
    ports: ["127.0.0.1:9187:9187"]

  apply:
    <<: *stage
    command: [apply]
    ports: ["127.0.0.1:9188:9187"]

secrets:
  source_url: {file: ./secrets/source_url}
  target_url: {file: ./secrets/target_url}
