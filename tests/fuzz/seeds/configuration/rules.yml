positive:
  - {name: a, table: [s.t, '"U"*'], subset: "r = 'EU'", transform: [{delete_column: c}, {mask: {column: e, with: hmac, key: k}}, {rename_column: {a: b}}, {add_column: {column: x, from: time}}, {rename_schema: z}], enqueue: {topic: "t.{table}", partitions: 2}}
negative: [{table: t, ops: [delete], when: old.a = 1, tag: [null]}]
dependencies: {value: [{name: m, columns: {a.b: [c], a.d: [e]}}], object: [{child: a, parent: b}]}
tables: {s.e: {key_columns: [a], conflicts: {row_changed: {maximum: u}, row_exists: overwrite}, owns: r = 1}}
handlers: {dml: [{table: t, function: f}], statement: [{table: t, sql: "SELECT :new.a"}], precommit: p}
