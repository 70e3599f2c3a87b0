global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: daypack-builder
    authorization: {credentials_file: /run/secrets/prometheus-token}
    static_configs:
      - targets: ["builder-1:8000", "builder-2:8000"]
  - job_name: daypack-worker
    static_configs:
      - targets: ["worker-1:9100", "worker-2:9100"]
