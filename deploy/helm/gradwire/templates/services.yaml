{{- $name := include "gradwire.name" . }}
{{- /* A handle means nothing to another server, so no two share a Service. */}}
{{- range $rank := until (int .Values.group.size) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}{{ if include "gradwire.isGroup" $ }}-{{ $rank }}{{ end }}
  labels:
    {{- include "gradwire.labels" $ | nindent 4 }}
  annotations: {{ toJson $.Values.service.annotations }}
spec:
  type: {{ $.Values.service.type }}
  selector:
    {{- include "gradwire.selector" $ | nindent 4 }}
    apps.kubernetes.io/pod-index: {{ $rank | quote }}
  ports:
    - {name: grpc, port: {{ $.Values.service.port }}, targetPort: grpc}
---
{{- end }}
# Gives each pod a name that leads to its own address, which is where Gloo listens.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-ranks
  labels:
    {{- include "gradwire.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # Or the others would find a restarted rank only after their resolvers forgot its absence.
  publishNotReadyAddresses: true
  selector:
    {{- include "gradwire.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
# Apart, so that a load balancer never publishes the metrics, which have no authentication.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  labels:
    {{- include "gradwire.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "gradwire.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
