# For a host with no GPU. Give it after compose.yaml.
services:
  gradwire:
    build:
      target: cpu
    image: gradwire:cpu
    environment:
      GRADWIRE_DEVICE: cpu
    deploy: !reset null
