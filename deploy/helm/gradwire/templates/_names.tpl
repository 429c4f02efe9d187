{{/* Short enough for the suffixes that Kubernetes adds to a StatefulSet's name. */}}
{{- define "gradwire.name" -}}
{{- $name := ternary .Release.Name (printf "%s-gradwire" .Release.Name) (contains "gradwire" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "gradwire.selector" -}}
app.kubernetes.io/name: gradwire
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gradwire.labels" -}}
{{ include "gradwire.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "gradwire.monitoringLabels" -}}
{{ include "gradwire.labels" . }}
{{- with .Values.monitoring.labels }}
{{ toYaml . }}
{{- end }}
{{- end }}
