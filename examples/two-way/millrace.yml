# One pipeline for each direction. Nothing needs to be set against loops.
name: ${FROM}_to_${TO}
source: dbname=${FROM}
target: dbname=${TO}
kafka:
  brokers: ${KAFKA_BROKERS}
capture:
  copy: false             # Both sides start with the same rows.
  replica_identity: full  # A conflict shows in the old values.
apply:
  rules: apply.yml
