groups:
  - name: trimtab
    rules:
      - alert: TrimtabNoLeader
        expr: absent(trimtab_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Trimtab operator is leading.
          description: Published tables still serve, but a rollout that was under way may have left an instance down.
      - alert: TrimtabReconcileErrors
        expr: sum by (kind) (rate(trimtab_reconcile_errors_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reconciling a {{ $labels.kind }} keeps failing.
          description: The operator's log names the resource and the error.
      - alert: TrimtabResourceStalled
        expr: max by (kind, namespace, name) (trimtab_resource_condition{type="Stalled"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} needs a person."
          description: kubectl describe --namespace {{ $labels.namespace }} {{ $labels.kind }} {{ $labels.name }}
      - alert: TrimtabRolloutFailed
        expr: max by (namespace, name) (trimtab_placement_rollout_state{state=~"RollingBack|Failed"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An instance did not come back, or was worse off, with the new table of {{ $labels.namespace }}/{{ $labels.name }}.
          description: The rollout stops and puts that instance back on its old table; status.rollout says how far it is.
      - alert: TrimtabTrafficLost
        expr: |
          max by (namespace, name) (last_over_time(trimtab_placement_imbalance_ratio{measure="observed"}[2d]))
            and on (namespace, name) trimtab_placement_suspended == 0
            unless on (namespace, name) trimtab_placement_imbalance_ratio{measure="observed"}
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.name }} no longer gets traffic from its collectors."
          description: status.observation says what they last answered.
      - alert: TrimtabImbalanceAbovePrediction
        expr: |
          max by (namespace, name) (trimtab_placement_imbalance_ratio{measure="observed"})
            > 1.2 * max by (namespace, name) (trimtab_placement_imbalance_ratio{measure="predicted"})
        for: 12h
        labels: {severity: info}
        annotations:
          summary: The devices of {{ $labels.namespace }}/{{ $labels.name }} are over 20% less balanced than predicted.
          description: The pods may run an older table, or a better one may be waiting for approval.
      - alert: TrimtabTableDrifted
        expr: |
          max by (namespace, name) (trimtab_placement_imbalance_ratio{measure="latest"})
            > 1.1 * max by (namespace, name) (trimtab_placement_imbalance_ratio{measure="proposed"})
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Traffic has drifted from the live table of {{ $labels.namespace }}/{{ $labels.name }}.
          description: trimtab revision diff --namespace {{ $labels.namespace }} {{ $labels.name }}
      - alert: TrimtabProposalWaiting
        expr: max by (namespace, name) (trimtab_placement_proposal_waiting) == 1
        for: 12h
        labels: {severity: info}
        annotations:
          summary: A newer table of {{ $labels.namespace }}/{{ $labels.name }} waits to become live.
          description: trimtab status --namespace {{ $labels.namespace }} {{ $labels.name }}
      - alert: TrimtabTableMismatch
        expr: max by (namespace, name) (trimtab_placement_mismatches) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A table of {{ $labels.namespace }}/{{ $labels.name }} does not fit its workloads.
          description: status.fit names the flag to change. If it is of the live table, the output may be wrong.
      - alert: TrimtabSlowRank
        expr: trimtab_analysis_slow_rank >= 2
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.finding }} on rank {{ $labels.rank }} of {{ $labels.namespace }}/{{ $labels.name }}
            (node {{ $labels.slow_node }}, pod {{ $labels.slow_pod }}), in {{ $value }} captures in a row.
          description: status.summary has the evidence, and status.suspects the command that cordons the node.
      - alert: TrimtabDumpFileLarge
        expr: trimtab_collector_largest_file_bytes > 80 * 1024 * 1024
        labels: {severity: critical}
        annotations:
          summary: A dump file of {{ $labels.namespace }}/{{ $labels.pod }} nears 100 MiB, where MindIE fails inference.
          description: The collector is not trimming. It must run as the engine's user, and without --no-trim.
