{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "skillcell.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "skillcell.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peers would let everyone in. */}}
  {{- with .Values.networkPolicy.from }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: http}]
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- with .Values.networkPolicy.egress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
