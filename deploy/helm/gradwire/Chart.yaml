apiVersion: v2
name: gradwire
description: A gRPC service that computes gradients on a GPU
type: application
version: 0.1.0
appVersion: 0.1.0
# For gRPC probes.
kubeVersion: ">=1.27.0-0"
