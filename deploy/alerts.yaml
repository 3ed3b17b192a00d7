# Prometheus rules for Skillcell's /metrics. Name this file under `rule_files`.
groups:
  - name: skillcell
    rules:
      # A series appears with its first event already counted, which increase() alone would miss.
      - record: skillcell:calls:increase10m
        expr: (skillcell_calls_total unless skillcell_calls_total offset 10m) or increase(skillcell_calls_total[10m])
      - record: skillcell:denials:increase10m
        expr: (skillcell_denials_total unless skillcell_denials_total offset 10m) or increase(skillcell_denials_total[10m])

      - alert: SkillcellCrashes
        expr: sum by (skill) (skillcell:calls:increase10m{code="SKILL_CRASHED"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.skill }} has crashed"
          description: "Run `skillcell trace list --code SKILL_CRASHED`, then `trace show` for the last logs."

      - alert: SkillcellDenials
        expr: sum by (skill) (skillcell:denials:increase10m) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.skill }} was refused a file, host, secret or skill"
          description: "Find its calls with `skillcell trace list --skill`; `trace show` has each denial and its remedy."

      - alert: SkillcellOverloaded
        expr: sum by (instance) (skillcell:calls:increase10m{code="SYS_OVERLOADED"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is turning calls away"
          description: "`skillcell trace list --code SYS_OVERLOADED` shows which skills had no room."

      - alert: SkillcellCompensationFailed
        expr: sum by (skill) (skillcell:calls:increase10m{code="SKILL_COMPENSATION_FAILED"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.skill }} failed and could not undo a write"
          description: "Find the job with `skillcell jobs`, mend the cause, and run `skillcell resume JOB`."

      - alert: SkillcellOutcomeUnknown
        expr: sum by (skill) (skillcell:calls:increase10m{code="SYS_OUTCOME_UNKNOWN"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A write of {{ $labels.skill }} may or may not have happened"
          description: "Check its effect, then run `skillcell resume JOB` with `--rerun` or `--assume`."

      - alert: SkillcellRolloutPaused
        expr: max by (skill) (skillcell_rollout_paused) > 0
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.skill }} is paused"
          description: "Compare the versions' calls with `skillcell trace list --skill`."
