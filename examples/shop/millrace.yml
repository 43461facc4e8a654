# For the services of docker-compose.yml.
name: shop
source: postgresql://postgres:${POSTGRES_PASSWORD}@source:5432/shop
target: postgresql://postgres:${POSTGRES_PASSWORD}@target:5432/shop
kafka:
  brokers: kafka:9092
