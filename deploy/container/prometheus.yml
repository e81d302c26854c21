global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [../alerts.yml]

scrape_configs:
  - job_name: softsensor
    static_configs:
      - targets: ["runtime:8551"]
