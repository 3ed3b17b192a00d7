apiVersion: v2
name: skillcell
description: Replicas of the Skillcell daemon, which share a PostgreSQL database.
type: application
version: 0.1.0
appVersion: 0.1.0
# The first version whose preStop hooks can sleep without a shell.
kubeVersion: ">=1.30.0-0"
