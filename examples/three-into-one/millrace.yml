# One pipeline for each value of SHOP.
name: shop_${SHOP}
source: dbname=shop_${SHOP}
target: dbname=warehouse
kafka:
  brokers: ${KAFKA_BROKERS}
apply:
  rules: apply.yml
