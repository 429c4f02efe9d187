{{/* Short enough for the suffixes that Kubernetes adds to a StatefulSet's name. */}}
{{- define "gradwire.name" -}}
{{- $name := ternary .Release.Name (printf "%s-gradwire" .Release.Name) (contains "gradwire" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* Empty for a lone server. */}}
{{- define "gradwire.isGroup" -}}
{{- if gt (int .Values.group.size) 1 }}true{{ end -}}
{{- end }}

{{- define "gradwire.peers" -}}
{{- $name := include "gradwire.name" . -}}
{{- range $rank := until (int .Values.group.size) -}}
{{- if $rank }},{{ end -}}
{{ $name }}-{{ $rank }}.{{ $name }}-ranks.{{ $.Release.Namespace }}.svc:50051
{{- end -}}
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
