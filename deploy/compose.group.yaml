# A group on the host's first two GPUs. Give it after compose.yaml. See docs/deploying.md.
x-peers: &peers gradwire:50051,gradwire-1:50051

services:
  gradwire:
    environment:
      GRADWIRE_PEERS: *peers
      GRADWIRE_RANK: 0
    deploy: !override
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]

  gradwire-1:
    extends: {file: compose.yaml, service: gradwire}
    # Rank 0 builds the image.
    build: !reset null
    pull_policy: never
    depends_on: [gradwire]
    environment:
      GRADWIRE_PEERS: *peers
      GRADWIRE_RANK: 1
    ports: !override
      - ${PUBLISH_ADDRESS:-127.0.0.1}:50052:50051
    volumes:
      - state-1:/var/lib/gradwire
    deploy: !override
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]

  prometheus:
    command: [--config.file=/etc/prometheus/group.yml, --storage.tsdb.path=/prometheus]

volumes:
  state-1:
