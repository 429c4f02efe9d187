# Gradwire on one GPU, with Prometheus and Grafana. See docs/deploying.md.
name: gradwire

services:
  gradwire:
    build:
      context: ..
      target: gpu
    image: gradwire:gpu
    # The image is in no registry, so one of that name there would be a stranger's.
    pull_policy: build
    environment:
      GRADWIRE_DEVICE: cuda
      GRADWIRE_TLS_CERT: /etc/gradwire/tls.crt
      GRADWIRE_TLS_KEY: /etc/gradwire/tls.key
      GRADWIRE_TOKEN_FILE: /etc/gradwire/tokens
    ports:
      - ${PUBLISH_ADDRESS:-127.0.0.1}:50051:50051
    volumes:
      - state:/var/lib/gradwire
      - kernels:/var/cache/gradwire
      # A folder, since a mounted file would not follow an editor that replaces it.
      - type: bind
        source: ./secrets/server
        target: /etc/gradwire
        read_only: true
        bind:
          create_host_path: false
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # For running calls to finish, and then the last save.
    stop_grace_period: 2m

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gradwire.json
    secrets: [grafana-password]
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/gradwire.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/gradwire.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/gradwire.json:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped

secrets:
  grafana-password:
    file: ./secrets/grafana-password

volumes:
  state:
  kernels:
  prometheus:
  grafana:
