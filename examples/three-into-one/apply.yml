# yaml-language-server: $schema=../../docs/rules.schema.json
positive:
  - table: sale
    transform:
      - add_column: {column: shop, value: "${SHOP}"}
tables:
  sale:
    owns: shop = '${SHOP}'
