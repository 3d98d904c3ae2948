- rule: In and NotIn narrow the types and zones
  given: {pending: {web: {requires: ["$type In medium huge; $zone NotIn east"]}}}
  expect: {launch: [{zone: north, options: [medium, huge]}]}

- rule: Exists and DoesNotExist divide types by a label that only some have
  given:
    types:
      bare: {cpu: 4, price: 0.3}
      flash: {cpu: 4, price: 0.4, with: {labels: {ssd: "900"}}}
    pending: {cache: {requires: [ssd Exists]}, web: {requires: [ssd DoesNotExist]}}
  expect: {launch: [{options: [bare]}, {options: [flash]}]}

- rule: Gt and Lt on one key both hold, and leave their bounds out
  given: {pools: {main: {requires: cores Gt 2; cores Lt 16}}, pending: {web: {}}}
  expect: {launch: [{options: [medium, large]}]}

- rule: Gte and Lte take their bounds in
  given: {pools: {main: {requires: cores Gte 4; cores Lte 8}}, pending: {web: {}}}
  expect: {launch: [{options: [medium, large]}]}

- rule: a pod's requirements meet its pool's
  given: {pools: {main: {requires: $zone In east west}}, pending: {web: {requires: [$zone In north west]}}}
  expect: {launch: [{zone: west}]}

- rule: a deprecated key stands for its stable one
  given:
    pools: {main: {requires: beta.kubernetes.io/instance-type In large}}
    pending: {web: {with: {nodeSelector: {failure-domain.beta.kubernetes.io/zone: west}}}}
  expect: {launch: [{zone: west, options: [large]}]}

- rule: a label that no pool defines meets only negations on a new node
  given:
    pending:
      is: {requires: [team In red]}
      has: {requires: [team Exists]}
      isnt: {requires: [team NotIn red]}
      hasnt: {requires: [team DoesNotExist]}
  expect: {launch: [{pods: 2}], unplaced: [has, is], because: team}

- rule: a label that a node lacks meets only negations there
  given:
    nodes: {old: {zone: east, cpu: 16}}
    pending:
      is: {requires: [cores In 4]}
      has: {requires: [cores Exists]}
      above: {requires: [cores Gt 1]}
      below: {requires: [cores Lt 99]}
      isnt: {requires: [cores NotIn 4]}
      hasnt: {requires: [cores DoesNotExist]}
  expect: {launch: [{options: [medium], pods: 4}], existing: {old: [hasnt, isnt]}}

- rule: a pool's requirement on a custom key gives each node one of its values
  given:
    pools: {main: {requires: team In red blue}}
    pending: {red: {requires: [team In red]}, blue: {requires: [team In blue]}, green: {requires: [team In green]}}
  expect: {launch: [{times: 2, pods: 1}], unplaced: [green], because: team}

- rule: any one term of node affinity is enough
  given: {pending: {web: {requires: [$zone In south, $zone In west]}}}
  expect: {launch: [{zone: west}]}

- rule: a node selector holds beside every term
  given: {pending: {web: {requires: [$zone In east, $zone In west], with: {nodeSelector: {$zone: west}}}}}
  expect: {launch: [{zone: west}]}

- rule: no node is launched for a pod that names its host
  given:
    nodes: {old: {zone: east, cpu: 2}}
    pending: {web: {replicas: 2, cpu: 2, requires: [$host In old]}}
  expect: {existing: {old: [web]}, unplaced: [web], because: $host}

- rule: a pod that shuns a host gets a new one
  given: {nodes: {old: {zone: east, cpu: 8}}, pending: {web: {requires: [$host NotIn old]}}}
  expect: {launch: [{type: small}]}

- rule: a taint keeps off pods that do not tolerate its value
  given:
    pools: {main: {taints: ["team=red:NoSchedule"]}}
    pending:
      red: {with: {tolerations: [{key: team, value: red}]}}
      any: {with: {tolerations: [{operator: Exists}]}}
      blue: {with: {tolerations: [{key: team, value: blue}]}}
  expect: {launch: [{pods: 2}], unplaced: [blue], because: team=red}

- rule: a startup taint needs no toleration
  given: {pools: {main: {startupTaints: ["network=down:NoSchedule"]}}, pending: {web: {}}}
  expect: {launch: [{pods: 1}]}

- rule: replicas with a host port get a node each
  given: {pending: {web: {replicas: 4, container: {ports: [{containerPort: 80, hostPort: 80}]}}}}
  expect: {launch: [{times: 4, type: small}]}

- rule: one port number can be used once for each protocol and address
  given:
    pending:
      udp: {container: {ports: [{containerPort: 53, hostPort: 53, protocol: UDP}]}}
      one: {container: {ports: [{containerPort: 53, hostPort: 53, hostIP: 192.0.2.1}]}}
      two: {container: {ports: [{containerPort: 53, hostPort: 53, hostIP: 192.0.2.2}]}}
  expect: {launch: [{pods: 3}]}

- rule: a running pod keeps its host port
  given:
    nodes: {old: {zone: east, cpu: 8, runs: {proxy: {container: {ports: [{containerPort: 80, hostPort: 80}]}}}}}
    pending: {web: {container: {ports: [{containerPort: 80, hostPort: 80, hostIP: 192.0.2.1}]}}}
  expect: {launch: [{pods: 1}]}
