name: &n shop
source: postgresql://a:b@h:1/d
target: host=h dbname=${NOWHERE:-d}
kafka: {brokers: ["a:1", "[::1]:2"], topic: *n, retention: 7d, properties: {linger.ms: 5}}
capture: {copy: no, messages: [a*], replica_identity: full, rules: r.yml}
apply: {parallelism: 2, start_scn: 0/16B3748, max_errors: infinite, skip_offsets: [1, 2]}
