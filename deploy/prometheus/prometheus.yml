global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alert GradwireDown looks for this name.
  - job_name: gradwire
    static_configs:
      - targets: ["gradwire:9464"]
