{{- if and (include "gradwire.isGroup" .) .Values.group.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "gradwire.name" . }}
  labels:
    {{- include "gradwire.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gradwire.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    # NCCL and Gloo listen on whichever ports the system gives them.
    - from:
        - podSelector:
            matchLabels:
              {{- include "gradwire.selector" . | nindent 14 }}
    - ports:
        - {port: grpc}
        - {port: health}
        - {port: metrics}
{{- end }}
