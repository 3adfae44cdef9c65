# For `promtool test rules`. Each case gives a series that must fire beside ones that must not.
rule_files: [../../charts/trimtab/files/alerts.yaml]
evaluation_interval: 5m
tests:
  - name: a healthy operator raises nothing
    input_series:
      - {series: 'trimtab_leader{pod="a"}', values: 1x60}
      - {series: 'trimtab_leader{pod="b"}', values: 0x60}
      - {series: 'trimtab_reconcile_errors_total{kind="QoSPolicy"}', values: 0 1x60}
    interval: 1m
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: every fault raises its own alert
    interval: 2m
    input_series:
      - {series: 'trimtab_leader{pod="b"}', values: 0x400}
      - {series: 'trimtab_reconcile_errors_total{kind="QoSPolicy"}', values: 0+1x400}
      - {series: 'trimtab_resource_condition{namespace="n", name="stalled", type="Stalled"}', values: 1x400}
      - {series: 'trimtab_resource_condition{namespace="n", name="fine", type="Stalled"}', values: 0x400}
      - {series: 'trimtab_resource_condition{namespace="n", name="fine", type="Ready"}', values: 1x400}
      - {series: 'trimtab_placement_rollout_state{namespace="n", name="failed", state="Failed"}', values: 1x400}
      - {series: 'trimtab_placement_rollout_state{namespace="n", name="fine", state="Failed"}', values: 0x400}
      - {series: 'trimtab_placement_rollout_state{namespace="n", name="fine", state="Complete"}', values: 1x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="drifted", measure="observed"}', values: 1.5x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="drifted", measure="predicted"}', values: 1.1x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="fine", measure="observed"}', values: 1.2x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="fine", measure="predicted"}', values: 1.1x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="silent", measure="observed"}', values: 1.2x10}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="deleted", measure="observed"}', values: 1.2x10}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="pinned", measure="latest"}', values: 1.5x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="pinned", measure="proposed"}', values: 1.1x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="fine", measure="latest"}', values: 1.15x400}
      - {series: 'trimtab_placement_imbalance_ratio{namespace="n", name="fine", measure="proposed"}', values: 1.1x400}
      - {series: 'trimtab_placement_proposal_waiting{namespace="n", name="pinned"}', values: 1x400}
      - {series: 'trimtab_placement_proposal_waiting{namespace="n", name="fine"}', values: 0x400}
      - {series: 'trimtab_placement_mismatches{namespace="n", name="misfit"}', values: 2x400}
      - {series: 'trimtab_placement_mismatches{namespace="n", name="fine"}', values: 0x400}
      - {series: 'trimtab_placement_suspended{namespace="n", name="silent"}', values: 0x400}
      - {series: 'trimtab_placement_suspended{namespace="n", name="fine"}', values: 0x400}
      - {series: 'trimtab_analysis_slow_rank{namespace="n", name="slow", rank="5", slow_node="a"}', values: 2x400}
      - {series: 'trimtab_collector_largest_file_bytes{name="full"}', values: 90000000x400}
      - {series: 'trimtab_collector_largest_file_bytes{name="fine"}', values: 2000000x400}
    promql_expr_test:
      - expr: sum by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 13h
        exp_samples:
          - {labels: '{alertname="TrimtabNoLeader"}', value: 1}
          - {labels: '{alertname="TrimtabReconcileErrors"}', value: 1}
          - {labels: '{alertname="TrimtabResourceStalled", name="stalled"}', value: 1}
          - {labels: '{alertname="TrimtabRolloutFailed", name="failed"}', value: 1}
          - {labels: '{alertname="TrimtabTrafficLost", name="silent"}', value: 1}
          - {labels: '{alertname="TrimtabImbalanceAbovePrediction", name="drifted"}', value: 1}
          - {labels: '{alertname="TrimtabTableDrifted", name="pinned"}', value: 1}
          - {labels: '{alertname="TrimtabProposalWaiting", name="pinned"}', value: 1}
          - {labels: '{alertname="TrimtabTableMismatch", name="misfit"}', value: 1}
          - {labels: '{alertname="TrimtabSlowRank", name="slow"}', value: 1}
          - {labels: '{alertname="TrimtabDumpFileLarge", name="full"}', value: 1}
