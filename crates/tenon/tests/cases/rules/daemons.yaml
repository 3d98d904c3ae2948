- rule: a daemon takes its room on every new node
  given: {daemons: {log: {cpu: 0.5}}, pending: {web: {cpu: 3.6}}}
  expect: {launch: [{options: [large, huge]}]}

- rule: a daemon's limit stands in for its request
  given: {daemons: {log: {container: {resources: {limits: {memory: 9Gi}}}}}, pending: {web: {}}}
  expect: {launch: [{type: medium}]}

- rule: a daemon is charged only to the types that it runs on
  given: {daemons: {log: {cpu: 7.5, requires: [cores In 4 8]}}, pending: {web: {cpu: 1}}}
  expect: {launch: [{options: [small, huge]}]}

- rule: a daemon runs wherever any of its terms holds
  given: {daemons: {log: {cpu: 3, requires: [team In red, $pool In main]}}, pending: {web: {cpu: 1}}}
  expect: {launch: [{type: medium}]}

- rule: a daemon that waits for a label of a started node is charged from the start
  given:
    daemons:
      early: {cpu: 2, requires: [karpenter.sh/registered In true]}
      late: {cpu: 2, requires: [karpenter.sh/initialized Exists]}
    pending: {web: {cpu: 1}}
  expect: {launch: [{type: large}]}

- rule: a daemon is kept off by a taint, but not by a startup taint
  given:
    pools: {main: {taints: ["team=red:NoSchedule"], startupTaints: ["network=down:NoSchedule"]}}
    daemons: {barred: {cpu: 8}, welcome: {cpu: 2, with: &red {tolerations: [{key: team, operator: Exists}]}}}
    pending: {web: {cpu: 1, with: *red}}
  expect: {launch: [{type: medium}]}

- rule: a node keeps room for a daemon that has yet to start there
  given:
    nodes: {old: {zone: east, cpu: 2, pool: main}}
    daemons: {log: {cpu: 1}}
    pending: {web: {replicas: 2, cpu: 1}}
  expect: {existing: {old: [web]}, launch: [{pods: 1}]}

- rule: a pod that wants a daemon's host port is told whose it is
  given:
    daemons: {gateway: &listening {container: {ports: [{containerPort: 443, hostPort: 443}]}}}
    pending: {web: *listening}
  expect: {unplaced: [web], because: gateway}

- rule: a daemon meets a pod's affinity on a new node
  given:
    daemons: {cache: {requires: [$zone In west]}}
    pending: {web: {joins: [{app: cache, over: $host}]}}
  expect: {launch: [{zone: west}]}

- rule: a pod that avoids a daemon gets a node that the daemon does not run on
  given:
    daemons: {scanner: {requires: [cores Lt 8]}}
    pending: {web: {avoids: [{app: scanner, over: $host}]}}
  expect: {launch: [{options: [large, huge]}]}
