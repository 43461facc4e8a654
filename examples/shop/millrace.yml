# docker-compose.yml sets these variables.
name: shop
source: ${SOURCE_URL}
target: ${TARGET_URL}
kafka:
  brokers: ${KAFKA_BROKERS}
capture:
  http: ${HTTP_ADDRESS}
apply:
  http: ${HTTP_ADDRESS}
