# For deploy/docker-compose.yml. Rule files and certificates go beside it, in /etc/millrace.
name: ${PIPELINE}
source: ${file:/run/secrets/source_url}
target: ${file:/run/secrets/target_url}
kafka:
  brokers: ${KAFKA_BROKERS}
  # With kafka_password added to the Compose file's two lists of secrets:
  # properties:
  #   security.protocol: SASL_SSL
  #   sasl.mechanism: SCRAM-SHA-512
  #   sasl.username: millrace
  #   sasl.password: ${file:/run/secrets/kafka_password}
capture:
  http: ${HTTP_ADDRESS}
apply:
  http: ${HTTP_ADDRESS}
