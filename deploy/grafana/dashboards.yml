apiVersion: 1
providers:
  - name: Gradwire
    type: file
    options:
      path: /etc/grafana/dashboards
