# One pipeline for each direction. Nothing needs to be set against loops, or to see conflicts.
name: ${FROM}_to_${TO}
source: dbname=${FROM}
target: dbname=${TO}
kafka:
  brokers: ${KAFKA_BROKERS}
capture:
  copy: false  # Both sides start with the same rows.
apply:
  rules: apply.yml
