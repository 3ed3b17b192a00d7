apiVersion: v1
kind: Service
metadata:
  {{- include "skillcell.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "skillcell.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
