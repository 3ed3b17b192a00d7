{{- $config := deepCopy .Values.config }}
{{- if .Values.caCertificates }}
{{- $config = mergeOverwrite $config (dict "network" (dict "ca_file" "/etc/skillcell/ca.pem")) }}
{{- end }}
{{- if .Values.registry.publicKey }}
{{- $config = mergeOverwrite $config (dict "registry" (dict "public_key" "/etc/skillcell/cosign.pub")) }}
{{- end }}
{{- $name := include "skillcell.name" . }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $service (printf "%s.svc" $service) (printf "%s.svc.%s" $service .Values.service.clusterDomain) }}
{{- $hosts = concat $hosts (dig "server" "allowed_hosts" list $config) }}
{{- $config = mergeOverwrite $config (dict "server" (dict "allowed_hosts" $hosts) "database" (dict "env" "DATABASE_URL")) -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "skillcell.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml $config | nindent 4 }}
  {{- /* The rest names skills that `add` has yet to install, and secrets that it is not given. */}}
  add.yaml: |
    {{- toYaml (pick $config "network" "registry" "limits") | nindent 4 }}
  {{- with .Values.caCertificates }}
  ca.pem: {{ quote . }}
  {{- end }}
  {{- with .Values.registry.publicKey }}
  cosign.pub: {{ quote . }}
  {{- end }}
