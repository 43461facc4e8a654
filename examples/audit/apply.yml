# yaml-language-server: $schema=../../docs/rules.schema.json
handlers:
  dml:
    - {table: account, function: record_change}
