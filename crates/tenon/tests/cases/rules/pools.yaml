- rule: the heavier pool is used though it is dearer
  given:
    pools: {cheap: {}, heavy: {requires: $type In huge, with: {weight: 5}}, light: {with: {weight: 4}}}
    pending: {web: {}}
  expect: {launch: [{pool: heavy}]}

- rule: price decides between pools of one weight
  given:
    pools: {a: {requires: $zone In west}, b: {requires: $zone In east}, c: {requires: $zone In north}}
    pending: {web: {}}
  expect: {launch: [{pool: b}]}

- rule: a limit counts capacity, not what pods may use
  given:
    types: {only: {cpu: 6, price: 0.5, with: {capacity: {cpu: "8", memory: 24Gi, pods: "30"}}}}
    pools: {bounded: {with: {limits: {cpu: "20"}}}}
    pending: {web: {replicas: 3, cpu: 6}}
  expect: {launch: [{times: 2}], unplaced: [web], because: bounded}

- rule: no option of a claim can take its pool past a limit
  given:
    pools: {main: {with: {limits: {cpu: "10"}}}}
    nodes: {old: {zone: east, cpu: 4, pool: main, runs: {db: {cpu: 4}}}}
    pending: {web: {cpu: 3}}
  expect: {launch: [{options: [medium]}]}

- rule: a limit on nodes counts those that exist and those of the same plan
  given:
    pools: {bounded: {with: {limits: {nodes: "3"}}}}
    nodes: {old: {zone: east, cpu: 2, pool: bounded}}
    pending: {web: {replicas: 4, cpu: 10}}
  expect: {launch: [{times: 2}], unplaced: [web, web], because: bounded}

- rule: pods spill into a lighter pool at the limit
  given:
    pools: {first: {with: {weight: 9, limits: {cpu: "16"}}}, second: {}}
    pending: {web: {replicas: 3, cpu: 10}}
  expect: {launch: [{pool: first}, {times: 2, pool: second}]}

- rule: at a limit, higher priority goes first
  given:
    pools: {bounded: {with: {limits: {nodes: "1"}}}}
    pending: {bulk: {cpu: 12}, vital: {cpu: 10, with: {priorityClassName: high}}}
    objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]
  expect: {launch: [{pods: 1}], unplaced: [bulk], because: bounded}

- rule: a pool that no type meets is named, with the requirement at fault
  given: {pools: {main: {requires: cores Gt 64}}, pending: {web: {}}}
  expect: {unplaced: [web], because: cores}

- rule: without a pool nothing is launched
  given: {pools: {}, pending: {web: {}}}
  expect: {unplaced: [web], because: NodePool}

- rule: room on a node is used before any is bought
  given:
    nodes: {old: {zone: west, cpu: 8, runs: {db: {cpu: 3}}}}
    pending: {web: {replicas: 3, cpu: 2}}
  expect: {existing: {old: [web, web]}, launch: [{type: small}]}

- rule: a node that is tainted, cordoned or on its way out takes no pods
  given:
    nodes:
      tainted: {zone: east, cpu: 8, taints: ["team=red:NoExecute"]}
      cordoned: {zone: east, cpu: 8, with: {spec: {unschedulable: true}}}
      leaving: {zone: east, cpu: 8, pool: main, with: {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}}
    pending: {web: {}}
  expect: {launch: [{pods: 1}]}

- rule: a node that is still booting takes pods, whatever its startup taints
  given:
    pending: {web: {replicas: 2, cpu: 2}}
    objects:
    - apiVersion: karpenter.sh/v1
      kind: NodeClaim
      metadata: {name: booting, labels: {$pool: main, $type: medium, $zone: east, $capacity: on-demand}}
      spec:
        nodeClassRef: {group: example.com, kind: NodeClass, name: any}
        requirements: []
        startupTaints: [{key: network, effect: NoSchedule}]
      status: {providerID: "case://booting", capacity: &room {cpu: "4", memory: 16Gi, pods: "30"}, allocatable: *room}
  expect: {existing: {booting: [web, web]}}

- rule: a pod of higher priority does not give way for the sake of a fallback that is full
  given:
    pools:
      first: {labels: {lane: fast}, with: {weight: 9, limits: {nodes: "1"}}}
      second: {with: {limits: {nodes: "1"}}}
    pending:
      bulk: {cpu: 12, requires: [lane In fast]}
      vital: {replicas: 2, cpu: 12, with: {priorityClassName: high}}
    objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]
  expect: {launch: [{pool: first}, {pool: second}], unplaced: [bulk], because: first}

- rule: a pod of higher priority gives way where its fallback has room
  given:
    pools:
      first: {labels: {lane: fast}, with: {weight: 9, limits: {nodes: "1"}}}
      second: {with: {limits: {nodes: "1"}}}
    pending:
      bulk: {cpu: 12, requires: [lane In fast]}
      vital: {cpu: 12, with: {priorityClassName: high}}
    objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]
  expect: {launch: [{pool: first}, {pool: second}]}

- rule: a pod that lacks a toleration hears of the pool that has its device
  given:
    types:
      plain: {cpu: 4, price: 0.3}
      graphic: {cpu: 4, price: 1, with: {allocatable: {example.com/gpu: "1"}}}
    pools: {general: {requires: $type In plain}, gpus: {requires: $type In graphic, taints: ["gpu=only:NoSchedule"]}}
    pending: {train: {container: {resources: {limits: {example.com/gpu: "1"}}}}}
  expect: {unplaced: [train], because: gpus has the taint}

- rule: a spread that leaves too few zones for minValues says so
  given:
    pools: {main: {requires: $zone In east north, minValues: {$zone: 2}}}
    pending: {web: {spreads: [{topologyKey: $zone}]}}
  expect: {unplaced: [web], because: minValues 2}

- rule: the most memory on offer is given in round figures
  given:
    types: {odd: {cpu: 4, price: 0.3, with: {allocatable: {memory: "3000000001"}}}}
    pending: {web: {container: {resources: {requests: {memory: 8Gi}}}}}
  expect: {unplaced: [web], because: could get is 2861Mi}
