# yaml-language-server: $schema=../../docs/rules.schema.json
tables:
  profile:
    conflicts:
      row_changed: {maximum: stamp}
      row_exists: {maximum: stamp}
      row_missing: discard
