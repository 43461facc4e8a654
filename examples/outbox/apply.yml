# yaml-language-server: $schema=../../docs/rules.schema.json
positive:
  - prefix: order.*
    enqueue: order-events  # For Kafka consumers, at least once.
  - table: orders
handlers:
  message:
    - {prefix: order.placed, function: queue_mail}  # On the target, exactly once.
