image:
  # Required: no image is published. Build deploy/Dockerfile, and push it here.
  repository: ""
  # The chart's appVersion by default. A digest (sha256:...) wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a Secret of yours, with the keys token, admin-token and database-url.
secretName: ""

# Each is REGISTRY/NAME@sha256:DIGEST, so that every pod gets the same code. They are added in this order.
# Listing a skill consents to the permissions that it asks for.
skills: []

registry:
  # A Secret of type kubernetes.io/dockerconfigjson, for pulling skills.
  loginSecretName: ""
  # A cosign public key, as PEM. With one, a skill without its signature stops the pod.
  publicKey: ""

# PEM certificates to trust beside the system's, such as the database's or the registry's authority.
caCertificates: ""

# Skillcell's config. The chart sets `database`, and adds the Service's names to `server.allowed_hosts`.
config: {}

# For the daemon's container: more flags, the variables that the config names, and the folders that it grants.
args: []
env: []
volumes: []
volumeMounts: []

service:
  port: 7700
  clusterDomain: cluster.local

# Used only without autoscaling.
replicas: 3

autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  # Of the CPU request.
  cpuPercent: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: true
  # Who may call: NetworkPolicy peers. By default, the pods of this namespace.
  from:
    - podSelector: {}
  # NetworkPolicy egress rules, beside DNS. By default, PostgreSQL's port and HTTPS at any address.
  egress:
    - ports: [{port: 5432}, {port: 443}]

# Also those of the init containers.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}

# The home holds skills and compiled code, and /tmp holds each cell's own /tmp.
homeSizeLimit: 2Gi
tmpSizeLimit: 2Gi

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
