apiVersion: v2
name: gradwire
description: A gRPC service that computes gradients on a GPU
type: application
version: 0.1.0
appVersion: 0.1.0
# For the label that holds a pod's index.
kubeVersion: ">=1.28.0-0"
