{{- $tls := .Values.tls }}
{{- $tokens := .Values.tokens.secretName }}
{{- if and $tls.clientCaSecretName (not $tls.secretName) }}
{{- fail "tls.clientCaSecretName needs tls.secretName" }}
{{- end }}
{{- if and .Values.group.caSecretName (not $tls.secretName) }}
{{- fail "group.caSecretName needs tls.secretName" }}
{{- end }}
{{- $isGroup := include "gradwire.isGroup" . }}
{{- if not (or .Values.allowInsecure (and $tls.secretName (or $tokens $tls.clientCaSecretName))) }}
{{- fail "set tls.secretName and tokens.secretName, or allowInsecure=true" }}
{{- end }}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository }}
{{- $tag := .Values.image.tag | default (printf "%s-%s" .Chart.AppVersion (ternary "gpu" "cpu" .Values.gpu.enabled)) }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge (dict "limits" (dict .Values.gpu.resource 1)) $resources }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "gradwire.name" . }}
  labels:
    {{- include "gradwire.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.group.size }}
  # No rank needs another in order to start.
  podManagementPolicy: Parallel
  serviceName: {{ include "gradwire.name" . }}-ranks
  selector:
    matchLabels:
      {{- include "gradwire.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gradwire.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # A Service's variables would start with GRADWIRE_, as the server's own do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      {{- if and .Values.gpu.enabled .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ .Values.gpu.runtimeClassName | quote }}
      {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gradwire
          image: {{ printf "%s:%s" $repository $tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --device={{ ternary "cuda" "cpu" .Values.gpu.enabled }}
            - --listen=0.0.0.0:50051
            - --metrics-listen=0.0.0.0:9464
            # The kubelet's gRPC probes can't use TLS.
            - --health-listen=0.0.0.0:50052
            # Below the volume's root, which may hold lost+found.
            - --state-dir=/var/lib/gradwire/state
            - --kernel-cache-dir=/var/lib/gradwire/kernels
            {{- if $isGroup }}
            - --peers={{ include "gradwire.peers" . }}
            {{- end }}
            {{- if .Values.group.caSecretName }}
            - --peer-ca=/etc/gradwire/peer-ca/ca.crt
            {{- end }}
            {{- if $tls.secretName }}
            - --tls-cert=/etc/gradwire/tls/tls.crt
            - --tls-key=/etc/gradwire/tls/tls.key
            {{- end }}
            {{- if $tls.clientCaSecretName }}
            - --tls-client-ca=/etc/gradwire/client-ca/ca.crt
            {{- end }}
            {{- if $tokens }}
            - --token-file=/etc/gradwire/tokens/tokens
            {{- end }}
            {{- if .Values.allowInsecure }}
            - --allow-insecure
            {{- end }}
            {{- range $name, $value := .Values.flags }}
            {{- /* Helm would print the number 1000000 as 1e+06. */}}
            - {{ printf "--%s=%s" $name (ternary $value (toJson $value) (kindIs "string" $value)) | quote }}
            {{- end }}
          {{- if or $isGroup (not .Values.gpu.enabled) }}
          env:
            {{- if $isGroup }}
            - name: GRADWIRE_RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
            {{- end }}
            {{- if not .Values.gpu.enabled }}
            # Or the GPU image would be given all of the node's GPUs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            {{- end }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: {{ div .Values.startupSeconds 5 }}
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a restart loses all that is not saved.
          livenessProbe:
            grpc: {port: 50052}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- $secrets := dict "tls" $tls.secretName "client-ca" $tls.clientCaSecretName "peer-ca" .Values.group.caSecretName "tokens" $tokens }}
          # Without subPath, so that a changed Secret reaches the running server.
          volumeMounts:
            - {name: state, mountPath: /var/lib/gradwire}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/gradwire/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      {{- if or $tls.secretName $tokens (not .Values.persistence.enabled) }}
      volumes:
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}
        {{- end }}
        {{- end }}
        {{- if not .Values.persistence.enabled }}
        - {name: state, emptyDir: {}}
        {{- end }}
      {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClassName }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
  {{- end }}
