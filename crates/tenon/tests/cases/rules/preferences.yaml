- rule: a preference comes before price
  given: &western {pending: {web: {prefers: [[1, $zone In west]]}}}
  expect: {launch: [{zone: west}]}

- rule: under Ignore a preferred node term counts for nothing
  args: &ignore [--preference-policy, Ignore]
  given: *western
  expect: {launch: [{zone: east}]}

- rule: the heaviest preference that can be met is kept
  given: {pending: {web: {prefers: [[10, $zone In north], [90, cores Gt 64], [40, $zone In west]]}}}
  expect: {launch: [{zone: west}]}

- rule: a preference gives way to a requirement
  given: {pending: {web: {requires: [$zone In north], prefers: [[100, $zone In west]]}}}
  expect: {launch: [{zone: north}]}

- rule: preferences are dropped one at a time
  given: {pending: {web: {joins: [{app: absent, over: $zone, weight: 100}], prefers: [[1, $zone In west]]}}}
  expect: {launch: [{zone: west}]}

- rule: preferred pod affinity is followed
  given:
    nodes: {old: {zone: north, cpu: 1, runs: {db: {}}}}
    pending: {web: {cpu: 2, joins: [{app: db, over: $zone, weight: 5}]}}
  expect: {launch: [{zone: north}]}

- rule: preferred anti-affinity is followed, and then dropped for the pods that it would strand
  given: {pending: {web: {replicas: 4, cpu: 10, avoids: [{app: web, over: $zone, weight: 5}]}}}
  expect: {launch: [{zone: east}, {zone: north}, {zone: west}, {pods: 1}]}

- rule: a ScheduleAnyway spread is followed
  given: &loose {pending: {web: {replicas: 3, spreads: [&anyway {topologyKey: $zone, whenUnsatisfiable: ScheduleAnyway}]}}}
  expect: {launch: [{zone: east}, {zone: north}, {zone: west}]}

- rule: under Ignore a ScheduleAnyway spread counts for nothing
  args: *ignore
  given: *loose
  expect: {launch: [{zone: east, pods: 3}]}

- rule: a ScheduleAnyway spread strands no pod
  given:
    pools: {main: {requires: $zone In east}}
    nodes: {full: {zone: west, cpu: 1}}
    pending: {web: {replicas: 2, cpu: 10, spreads: [*anyway]}}
  expect: {launch: [{times: 2, zone: east}]}

- rule: a PreferNoSchedule taint is avoided at a price
  given:
    pools: &shy {shy: {taints: ["spare=yes:PreferNoSchedule"]}, open: {requires: $zone In north}}
    pending: {web: {}}
  expect: {launch: [{pool: open}]}

- rule: other preferences are dropped before a PreferNoSchedule taint is borne
  given: {pools: *shy, pending: {web: {prefers: [[100, $zone In west]]}}}
  expect: {launch: [{pool: open}]}

- rule: only the pod that has no other choice bears a PreferNoSchedule taint
  given: {pools: *shy, pending: {bound: {requires: [$zone In west]}, web: {}}}
  expect: {launch: [{pool: shy, pods: 1}, {pool: open, pods: 1}]}
