{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gradwire.name" . }}
  labels:
    {{- include "gradwire.monitoringLabels" . | nindent 4 }}
spec:
  # Gives job="gradwire", which the alert GradwireDown looks for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "gradwire.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: 15s
      # A new pod has a new address, and would otherwise look like another server.
      relabelings:
        - sourceLabels: [namespace, pod]
          separator: /
          targetLabel: instance
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gradwire.name" . }}
  labels:
    {{- include "gradwire.monitoringLabels" . | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gradwire.name" . }}-dashboard
  labels:
    {{- include "gradwire.monitoringLabels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  gradwire.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
