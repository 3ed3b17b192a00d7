{{- define "skillcell.name" -}}
{{- $name := ternary .Release.Name (printf "%s-skillcell" .Release.Name) (contains "skillcell" .Release.Name) -}}
{{- $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "skillcell.selector" -}}
app.kubernetes.io/name: skillcell
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "skillcell.metadata" -}}
name: {{ include "skillcell.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "skillcell.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* What the daemon's container and the init containers have in common. */}}
{{- define "skillcell.container" -}}
{{- with .Values.image -}}
image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}"
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* A folder inside the volume, whose own root belongs to root and is open to all. */}}
{{- define "skillcell.home" -}}
- {name: SKILLCELL_HOME, value: /var/lib/skillcell/home}
{{- end -}}

{{- define "skillcell.mounts" -}}
- {name: config, mountPath: /etc/skillcell, readOnly: true}
- {name: home, mountPath: /var/lib/skillcell}
- {name: tmp, mountPath: /tmp}
{{- end -}}
