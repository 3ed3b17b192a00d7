apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "skillcell.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "skillcell.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "skillcell.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $checksum := include (print .Template.BasePath "/configmap.yaml") . | sha256sum }}
        {{- merge (dict "checksum/config" $checksum) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # 5 s to leave the Service, the daemon's 25 s for calls in flight, and 5 s for it to exit.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.skills }}
      initContainers:
        {{- range $index, $reference := . }}
        - name: add-{{ $index }}
          {{- include "skillcell.container" $ | nindent 10 }}
          args: [add, {{ quote $reference }}, --yes, --config, /etc/skillcell/add.yaml]
          env:
            {{- include "skillcell.home" $ | nindent 12 }}
            {{- if $.Values.registry.loginSecretName }}
            - {name: DOCKER_CONFIG, value: /etc/registry-login}
            {{- end }}
          volumeMounts:
            {{- include "skillcell.mounts" $ | nindent 12 }}
            {{- if $.Values.registry.loginSecretName }}
            - {name: registry-login, mountPath: /etc/registry-login, readOnly: true}
            {{- end }}
        {{- end }}
      {{- end }}
      containers:
        - name: skillcell
          {{- include "skillcell.container" . | nindent 10 }}
          args: {{ concat (list "serve" "--listen" "0.0.0.0:7700" "--config" "/etc/skillcell/config.yaml") .Values.args | toJson }}
          env:
            {{- include "skillcell.home" . | nindent 12 }}
            {{- range $variable, $key := dict "SKILLCELL_TOKEN" "token" "SKILLCELL_ADMIN_TOKEN" "admin-token" "DATABASE_URL" "database-url" }}
            - name: {{ $variable }}
              valueFrom:
                secretKeyRef: {name: {{ quote $.Values.secretName }}, key: {{ $key }}}
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 7700}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz: a restart does not bring the database back, and would cut off the calls that wait for it.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          lifecycle:
            # The daemon stops accepting at SIGTERM, which would come before the proxies had heard of it.
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            {{- include "skillcell.mounts" . | nindent 12 }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "skillcell.name" . }}}
        - name: home
          emptyDir: {sizeLimit: {{ .Values.homeSizeLimit }}}
        - name: tmp
          emptyDir: {sizeLimit: {{ .Values.tmpSizeLimit }}}
        {{- with .Values.registry.loginSecretName }}
        - name: registry-login
          secret:
            secretName: {{ quote . }}
            items: [{key: .dockerconfigjson, path: config.json}]
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "skillcell.selector" . | nindent 14 }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
