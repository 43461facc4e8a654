global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: millrace
    static_configs:
      - targets: ["capture:9187", "apply:9187"]
