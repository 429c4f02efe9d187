# In place of prometheus.yml, for compose.group.yaml.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gradwire
    static_configs:
      - targets: ["gradwire:9464", "gradwire-1:9464"]
