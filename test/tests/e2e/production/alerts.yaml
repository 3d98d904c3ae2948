# Cases for `promtool test rules`. In each, nothing fires at one time, and exactly one alert does at another.
rule_files: [../../../../charts/tenon/files/alerts.yaml]
tests:
- name: a standby takes over from a leader that dies, and then dies too
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x10 stale
  - series: 'tenon_leader{pod="b"}'
    values: 0x11 1x10 stale
  promql_expr_test:
  - {eval_time: 20m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 30m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonHasNoLeader"}', value: 1}]
- name: standing by for Karpenter is no outage
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 0x90
  - series: 'tenon_standing_by_for_karpenter{pod="a"}'
    values: 1x90
  promql_expr_test:
  - {eval_time: 30m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 61m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonStandsByForKarpenter"}', value: 1}]
- name: a CRD is deleted
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'tenon_termination_halted{pod="a"}'
    values: 0x5 1x5
  promql_expr_test:
  - {eval_time: 5m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 6m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonTerminationHalted"}', value: 1}]
- name: the breaker holds
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'tenon_orphans_spared{kind="instance"}'
    values: 9x30
  promql_expr_test:
  - {eval_time: 5m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 11m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonOrphansSpared"}', value: 1}]
- name: a pool's moves stay stopped
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'tenon_disruption_halted{nodepool="p", reason="Drifted"}'
    values: 1x60
  promql_expr_test:
  - {eval_time: 20m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 31m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonDisruptionHalted"}', value: 1}]
- name: a plan has a fault
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'tenon_plan_faults_total'
    values: 0x5 1x30
  promql_expr_test:
  - {eval_time: 30m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 7m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonPlanBrokeARule"}', value: 1}]
- name: pods stay backed off
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'karpenter_scheduler_unschedulable_pods_count{controller="provisioner"}'
    values: 0x30
  - series: 'tenon_scheduler_backed_off_pods'
    values: 2x30
  promql_expr_test:
  - {eval_time: 10m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 16m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonPodsHaveNoPlace"}', value: 1}]
- name: solves become slow
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'karpenter_scheduler_scheduling_duration_seconds_bucket{controller="provisioner", le="10"}'
    values: 0+1x30 30x30
  - series: 'karpenter_scheduler_scheduling_duration_seconds_bucket{controller="provisioner", le="60"}'
    values: 0+1x60
  - series: 'karpenter_scheduler_scheduling_duration_seconds_bucket{controller="provisioner", le="+Inf"}'
    values: 0+1x60
  promql_expr_test:
  - {eval_time: 30m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 55m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonSchedulingIsSlow"}', value: 1}]
- name: a claim times out, after others were consolidated
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'karpenter_nodeclaims_disrupted_total{nodepool="p", reason="empty"}'
    values: 0+1x30
  - series: 'karpenter_nodeclaims_disrupted_total{nodepool="p", reason="registration_timeout"}'
    values: _x11 1x10
  promql_expr_test:
  - {eval_time: 10m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 12m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonNodesDoNotStart"}', value: 1}]
- name: a few calls fail, and then all do
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'karpenter_cloudprovider_duration_seconds_count{method="List"}'
    values: 0+10x60
  - series: 'karpenter_cloudprovider_errors_total{method="List"}'
    values: 0+1x30 40+10x30
  promql_expr_test:
  - {eval_time: 30m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 55m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonCloudCallsFail"}', value: 1}]
- name: a cap fills up, and then another cannot be read
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'tenon_cap_usage{kind="NodePool", name="p", resource_type="dollars_per_hour"}'
    values: 5x20 9.5x25 5x40
  - series: 'tenon_cap_limit{kind="NodePool", name="p", resource_type="dollars_per_hour"}'
    values: 10x90
  - series: 'tenon_cap_unreadable{kind="CapacityQuota", name="q"}'
    values: _x60 1x20
  promql_expr_test:
  - {eval_time: 20m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 40m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonCapNearlyFull"}', value: 1}]
  - eval_time: 70m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonCapUnreadable"}', value: 1}]
- name: a pool fills up, and one with a limit of zero does not count
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'karpenter_nodepools_usage{nodepool="p", resource_type="cpu"}'
    values: 50x20 95x30
  - series: 'karpenter_nodepools_limit{nodepool="p", resource_type="cpu"}'
    values: 100x60
  - series: 'karpenter_nodepools_usage{nodepool="off", resource_type="cpu"}'
    values: 4x60
  - series: 'karpenter_nodepools_limit{nodepool="off", resource_type="cpu"}'
    values: 0x60
  promql_expr_test:
  - {eval_time: 20m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 40m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonNodePoolNearItsLimit"}', value: 1}]
- name: a commitment is unused for a short while, then used, and then half unused for good
  interval: 5m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'tenon_commitment_declared_dollars_per_hour{commitment="c", pod="a"}'
    values: 10x90
  - series: 'tenon_commitment_used_dollars_per_hour{commitment="c", pod="a"}'
    values: 0x8 9.5x26 5x50
  - series: 'tenon_commitment_declared_dollars_per_hour{commitment="free", pod="a"}'
    values: 0x90
  - series: 'tenon_commitment_used_dollars_per_hour{commitment="free", pod="a"}'
    values: 0x90
  promql_expr_test:
  - {eval_time: 40m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - {eval_time: 175m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 250m
    expr: count by (alertname, commitment) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonCommitmentUnused", commitment="c"}', value: 1}]
- name: an operator pauses one rollout, and then another fails
  interval: 1m
  input_series:
  - series: 'tenon_leader{pod="a"}'
    values: 1x90
  - series: 'tenon_rollout_paused{nodepool="a", reason="Requested"}'
    values: 1x20
  - series: 'tenon_rollout_paused{nodepool="b", reason="PodsNotReady"}'
    values: 0x9 1x10
  promql_expr_test:
  - {eval_time: 9m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - eval_time: 11m
    expr: count by (alertname) (ALERTS{alertstate="firing"})
    exp_samples: [{labels: '{alertname="TenonRolloutPaused"}', value: 1}]
