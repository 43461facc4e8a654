# yaml-language-server: $schema=../../docs/rules.schema.json
positive:
  - name: eu_customers
    table: customer
    subset: country IN ('DE', 'FR', 'NL')
    transform:
      - delete_column: card_number
      - mask: {column: email, with: hmac, key: "${MASK_KEY}"}
      - mask: {column: phone, with: constant, value: withheld}
