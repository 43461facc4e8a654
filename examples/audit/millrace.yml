name: audited
source: dbname=bank
target: dbname=bank_audit
kafka:
  brokers: ${KAFKA_BROKERS}
capture:
  replica_identity: full  # For the old values.
apply:
  rules: apply.yml
