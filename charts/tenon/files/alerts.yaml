groups:
- name: tenon
  rules:
  - alert: TenonHasNoLeader
    expr: absent(tenon_leader == 1) unless on () tenon_standing_by_for_karpenter == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of Tenon is leading, so no node is launched or removed. See the pods' logs.
  - alert: TenonStandsByForKarpenter
    expr: max(tenon_standing_by_for_karpenter) == 1
    for: 1h
    labels: {severity: info}
    annotations:
      summary: Tenon does nothing while a Karpenter pod is live. Scale Karpenter to zero to switch.
  - alert: TenonTerminationHalted
    expr: max(tenon_termination_halted) == 1
    labels: {severity: critical}
    annotations:
      summary: The NodePool or NodeClaim CRD is being deleted. Stop Tenon before you restore it, or the fleet is drained.
  - alert: TenonOrphansSpared
    expr: max by (kind) (tenon_orphans_spared) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Too many orphans to collect safely. Check the cloud account and the cluster's name.
  - alert: TenonDisruptionHalted
    expr: max by (nodepool, reason) (tenon_disruption_halted) == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: A failed move or the drift breaker stops a NodePool's moves. Its Events say why.
  - alert: TenonRolloutPaused
    expr: max by (nodepool, reason) (tenon_rollout_paused{reason!="Requested"}) == 1
    labels: {severity: warning}
    annotations:
      summary: A NodePool's drifted nodes are no longer replaced. `tenon rollout status --from-cluster` says why.
  - alert: TenonPlanBrokeARule
    expr: sum(increase(tenon_plan_faults_total[15m])) > 0
    labels: {severity: warning}
    annotations:
      summary: A plan broke a scheduling rule, and the claims at fault were dropped. This is a bug in Tenon.
  - alert: TenonPodsHaveNoPlace
    expr: max(karpenter_scheduler_unschedulable_pods_count{controller="provisioner"} + ignoring (controller) tenon_scheduler_backed_off_pods) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Pending pods get no node. Their FailedScheduling Events say why.
  - alert: TenonSchedulingIsSlow
    expr: histogram_quantile(0.9, sum by (le) (rate(karpenter_scheduler_scheduling_duration_seconds_bucket{controller="provisioner"}[10m]))) > 10
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A tenth of solves take more than 10 s. Check the controller's CPU limit.
  - alert: TenonNodesDoNotStart
    # A series begins at 1, so the first timeout is no increase.
    expr: |
      sum by (nodepool, reason) (
        increase(karpenter_nodeclaims_disrupted_total{reason=~".+_timeout"}[30m]) > 0
        or (karpenter_nodeclaims_disrupted_total{reason=~".+_timeout"} unless karpenter_nodeclaims_disrupted_total offset 30m)
      )
    labels: {severity: warning}
    annotations:
      summary: Claims get no instance or no working Node in time. Their TimedOut Events say why.
  - alert: TenonCloudCallsFail
    expr: sum by (method) (rate(karpenter_cloudprovider_errors_total[10m])) / sum by (method) (rate(karpenter_cloudprovider_duration_seconds_count[10m])) > 0.5
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Most calls of one kind to the cloud fail. The log has the cloud's message.
  - alert: TenonCapNearlyFull
    expr: max by (kind, name, resource_type) (tenon_cap_usage / (tenon_cap_limit > 0)) > 0.9
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over 90% of a CapacityQuota or of a cap in dollars is used. A full one stops launches and replacements.
  - alert: TenonCapUnreadable
    expr: max by (kind, name) (tenon_cap_unreadable) == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: A cap cannot be read, so no node that it may select is launched. See the object's status, or the log.
  - alert: TenonNodePoolNearItsLimit
    expr: max by (nodepool, resource_type) (karpenter_nodepools_usage / (karpenter_nodepools_limit > 0)) > 0.9
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: A NodePool has used over 90% of a limit.
  - alert: TenonCommitmentUnused
    expr: max by (commitment) (1 - tenon_commitment_used_dollars_per_hour / (tenon_commitment_declared_dollars_per_hour > 0)) > 0.1
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of a Commitment is paid for and covers no node. Let a NodePool launch what it covers, or declare a smaller share.
