name: outbox
source: dbname=store
target: dbname=store_mail
kafka:
  brokers: ${KAFKA_BROKERS}
capture:
  messages: [order.*]
apply:
  rules: apply.yml
