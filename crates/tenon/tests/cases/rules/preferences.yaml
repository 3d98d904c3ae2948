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

- rule: a preference does not use up the limit that another pod needs
  given:
    pools: {main: {with: {limits: {cpu: "8"}}}}
    pending: {web: {replicas: 4, cpu: 0.25, avoids: [{app: web, over: $host, weight: 1}]}, db: {cpu: 7}}
  expect: {launch: [{type: large, pods: 5}]}

- rule: a preference does not shut another pod out of the last node
  given:
    pools: {main: {with: {limits: {nodes: "1"}}}}
    pending: {web: {avoids: [{app: db, over: $host, weight: 1}]}, db: {}}
  expect: {launch: [{pods: 2}]}

- rule: a preference is kept at a limit if giving it up would help nobody
  given:
    pools: {main: {with: {limits: {cpu: "16"}}}}
    pending:
      web: {replicas: 2, cpu: 1, avoids: [{app: web, over: $host, weight: 1}]}
      db: {replicas: 2, cpu: 2, avoids: [{app: db, over: $zone}], requires: [$zone In east]}
  expect: {launch: [{times: 2}], unplaced: [db], because: anti-affinity}

- rule: pods that prefer each other do not gather on a machine that is dear out of all proportion
  given:
    types: {plain: {cpu: 4, price: 0.3}, giant: {cpu: 64, price: 50}}
    pending: {web: {replicas: 8, cpu: 1, joins: [{app: web, over: $host, weight: 1}]}}
  expect: {launch: [{times: 2, type: plain, pods: 4}]}
