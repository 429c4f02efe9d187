apiVersion: v1
kind: Service
metadata:
  name: {{ include "gradwire.name" . }}
  labels:
    {{- include "gradwire.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "gradwire.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.service.port }}, targetPort: grpc}
---
# Apart, so that a load balancer never publishes the metrics, which have no authentication.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gradwire.name" . }}-metrics
  labels:
    {{- include "gradwire.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "gradwire.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
