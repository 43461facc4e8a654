name: eu
source: dbname=eu_shop
target: dbname=eu_replica
kafka:
  brokers: ${KAFKA_BROKERS}
capture:
  rules: capture.yml
