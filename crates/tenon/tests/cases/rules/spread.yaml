- rule: a spread reaches zones that have no node yet
  given: {pending: {web: {replicas: 9, spreads: [&zones {topologyKey: $zone}]}}}
  expect: {launch: [{zone: east, pods: 3}, {zone: north, pods: 3}, {zone: west, pods: 3}]}

- rule: maxSkew lets a domain run ahead of one where nothing can be bought
  given:
    pools: &east {main: {requires: $zone In east}}
    nodes: {full: {zone: west, cpu: 1, runs: {db: {cpu: 1}}}}
    pending: {web: {replicas: 4, cpu: 0.5, spreads: [{topologyKey: $zone, maxSkew: 3}]}}
  expect: {launch: [{zone: east, pods: 3}], unplaced: [web], because: $zone}

- rule: a spread counts running pods of its own namespace
  given:
    nodes:
      one: {zone: east, cpu: 1, runs: {web: {}}}
      two: {zone: north, cpu: 1, runs: {web: {}}}
      three: {zone: west, cpu: 1, runs: {web: {namespace: other, replicas: 3}}}
    pending: {web: {cpu: 2, spreads: [*zones]}}
  expect: {launch: [{zone: west}]}

- rule: a spread counts a protected pod on a node that is being deleted
  given:
    nodes:
      kept:
        zone: east
        cpu: 1
        pool: main
        with: {metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}}
        runs: {web: {metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}}
    pending: {web: {replicas: 2, cpu: 2, spreads: [*zones]}}
  expect: {launch: [{zone: north}, {zone: west}]}

- rule: matchLabelKeys leaves other revisions out of the count
  given:
    nodes:
      one: {zone: east, cpu: 1, runs: {web: {labels: {release: new}}}}
      two: {zone: north, cpu: 1, runs: {web: {labels: {release: new}}}}
      three: {zone: west, cpu: 1, runs: {web: {labels: {release: old}, replicas: 4}}}
    pending: {web: {cpu: 2, labels: {release: new}, spreads: [{topologyKey: $zone, matchLabelKeys: [release]}]}}
  expect: {launch: [{zone: west}]}

- rule: a spread over hosts caps each node
  given: {pending: {web: {replicas: 6, spreads: [{topologyKey: $host, maxSkew: 2}]}}}
  expect: {launch: [{times: 3, pods: 2}]}

- rule: spreads over zones and over hosts hold together
  given: {pending: {web: {replicas: 6, spreads: [*zones, {topologyKey: $host}]}}}
  expect: {launch: [{times: 2, zone: east}, {times: 2, zone: north}, {times: 2, zone: west}]}

- rule: a spread can be over a label that pools define
  given:
    pools: {one: {labels: {rack: r1}}, two: {labels: {rack: r2}}}
    pending: {web: {replicas: 4, spreads: [{topologyKey: rack}]}}
  expect: {launch: [{pool: one, pods: 2}, {pool: two, pods: 2}]}

- rule: a spread over a label that no node would have cannot be met
  given: {pending: {web: {spreads: [{topologyKey: rack}]}}}
  expect: {unplaced: [web], because: rack}

- rule: with fewer domains than minDomains, each holds no more than maxSkew
  given: {pending: {web: {replicas: 7, spreads: [{topologyKey: $zone, minDomains: 4, maxSkew: 2}]}}}
  expect: {launch: [{times: 3, pods: 2}], unplaced: [web], because: minDomains}

- rule: by default only zones that the pod's node affinity allows are domains
  given: {pending: {web: {replicas: 6, requires: [$zone NotIn east], spreads: [*zones]}}}
  expect: {launch: [{zone: north, pods: 3}, {zone: west, pods: 3}]}

- rule: with nodeAffinityPolicy Ignore the other zones count too
  given:
    nodes: {old: {zone: east, cpu: 1}}
    pending: {web: {replicas: 3, requires: [$zone NotIn east], spreads: [{topologyKey: $zone, nodeAffinityPolicy: Ignore}]}}
  expect: {launch: [{zone: north}, {zone: west}], unplaced: [web], because: $zone}

- rule: by default a node that the pod does not tolerate makes a domain
  given:
    pools: *east
    nodes: &tainted {old: {zone: west, cpu: 8, taints: ["team=red:NoSchedule"]}}
    pending: {web: {replicas: 3, spreads: [*zones]}}
  expect: {launch: [{pods: 1}], unplaced: [web, web], because: $zone}

- rule: with nodeTaintsPolicy Honor neither it nor a tainted pool does
  given:
    pools: {main: {requires: $zone In east}, red: {taints: ["team=red:NoSchedule"]}}
    nodes: *tainted
    pending: {web: {replicas: 3, spreads: [{topologyKey: $zone, nodeTaintsPolicy: Honor}]}}
  expect: {launch: [{pool: main, pods: 3}]}

- rule: a zone in which nothing is sold is no domain
  given:
    pools: {main: {requires: $zone In east west south}}
    pending: {web: {replicas: 6, spreads: [*zones]}}
  expect: {launch: [{zone: east, pods: 3}, {zone: west, pods: 3}]}

- rule: a zone that only another team's pool offers is no domain
  given:
    pools: {red: {requires: $zone In north west, labels: {team: red}}, blue: {labels: {team: blue}}}
    pending: {web: {replicas: 6, requires: [team In red], spreads: [*zones]}}
  expect: {launch: [{zone: north, pods: 3}, {zone: west, pods: 3}]}

- rule: a volume picks the zone but leaves the others in the count
  given:
    nodes:
      one: {zone: east, cpu: 1, runs: {db: {}}}
      two: {zone: north, cpu: 1, runs: {db: {}}}
      three: {zone: west, cpu: 1, runs: {db: {}}}
    volumes: {data: [$zone In west]}
    pending: {db: {cpu: 2, mounts: [data], spreads: [{topologyKey: $zone, minDomains: 3}]}}
  expect: {launch: [{zone: west}]}

- rule: a pod whose volume is in the fullest zone must wait
  given:
    nodes: {one: {zone: west, cpu: 1, runs: {db: {}}}}
    volumes: {data: [$zone In west]}
    pending: {db: {cpu: 2, mounts: [data], spreads: [*zones]}}
  expect: {unplaced: [db], because: $zone}

- rule: a spread over hosts fills the nodes that exist level by level
  given:
    nodes: {one: &one {zone: east, cpu: 8, runs: {web: {}}}, two: {zone: east, cpu: 8}}
    pending: {web: {replicas: 5, cpu: 1, spreads: [&hosts {topologyKey: $host}]}}
  expect: {existing: {one: [web, web], two: [web, web, web]}}

- rule: a full host holds the others back
  given:
    nodes: {one: *one, full: {zone: east, cpu: 1, runs: {web: {cpu: 1}}}}
    pending: {web: {replicas: 3, cpu: 1, spreads: [*hosts]}}
  expect: {existing: {one: [web]}, launch: [{pods: 2}]}

- rule: a host with a taint is an empty one
  given:
    nodes: &beside-tainted {one: *one, tainted: {zone: east, cpu: 8, taints: ["team=red:NoSchedule"]}}
    pending: {web: {spreads: [*hosts]}}
  expect: {launch: [{pods: 1}]}

- rule: a host with a taint is none to a spread that heeds taints
  given: {nodes: *beside-tainted, pending: {web: {spreads: [{topologyKey: $host, nodeTaintsPolicy: Honor}]}}}
  expect: {existing: {one: [web]}}

- rule: with fewer hosts than minDomains the emptiest counts as zero
  given: {nodes: {one: *one}, pending: {web: {spreads: [{topologyKey: $host, minDomains: 2}]}}}
  expect: {launch: [{pods: 1}]}

- rule: kube-scheduler's default constraints are for the pods that state none
  args:
  - --scheduler-config
  - "podTopologySpread: {defaultConstraints: [{maxSkew: 1, topologyKey: $zone, whenUnsatisfiable: DoNotSchedule}]}"
  given: {pending: {web: {replicas: 3}, own: {replicas: 3, requires: [$zone In east], spreads: [{topologyKey: $host, maxSkew: 3}]}}}
  expect: {launch: [{zone: east, pods: 4}, {zone: north, pods: 1}, {zone: west, pods: 1}]}

- rule: a new node may run ahead of the emptiest host as any other may
  given:
    types: {only: {cpu: 4, price: 0.2}}
    nodes: {one: &two-replicas {zone: east, cpu: 2, runs: {web: {replicas: 2, cpu: 1}}}, two: *two-replicas}
    pending: {web: {replicas: 3, cpu: 1, spreads: [{topologyKey: $host}]}}
  expect: {launch: [{pods: 3}]}

- rule: but no further
  given:
    types: {only: {cpu: 4, price: 0.2}}
    nodes: {one: *two-replicas, two: *two-replicas}
    pending: {web: {replicas: 4, cpu: 1, spreads: [{topologyKey: $host}]}}
  expect: {launch: [{times: 2, pods: 2}]}

- rule: under a limit, the nodes that it allows fill evenly
  given:
    types: {only: {cpu: 4, price: 0.2}}
    pools: {main: {with: {limits: {cpu: "8"}}}}
    pending: {web: {replicas: 6, cpu: 1, spreads: [{topologyKey: $host}]}}
  expect: {launch: [{times: 2, pods: 3}]}

- rule: a limit is spent on the zones that have no room yet
  given:
    types: {small: {cpu: 2, price: 0.1}, medium: {cpu: 4, price: 0.2}}
    pools: {main: {with: {limits: {cpu: "8"}}}}
    nodes: {old: {zone: east, cpu: 4}}
    pending: {web: {replicas: 20, cpu: 1, spreads: [*zones]}}
  expect:
    existing: {old: [web, web, web, web]}
    launch: [{zone: north, pods: 4}, {zone: west, pods: 4}]
    unplaced: [web, web, web, web, web, web, web, web]
    because: limit

- rule: a zone that sells only accelerators gets no node for the sake of a spread
  given:
    types: &gpu-only-in-west
      plain: {cpu: 2, price: 0.1, with: {offerings: [{zone: east, capacityType: on-demand, price: 0.1}, {zone: north, capacityType: on-demand, price: 0.1}]}}
      gpu: {cpu: 2, price: 6, with: {allocatable: {nvidia.com/gpu: 1}}}
    pending: {web: {replicas: 4, cpu: 1, spreads: [*zones]}}
  expect: {launch: [{type: plain, zone: east, pods: 2}, {type: plain, zone: north, pods: 2}]}

- rule: it does for pods that need them
  given:
    types: *gpu-only-in-west
    pending: {train: {replicas: 3, container: {resources: {limits: {nvidia.com/gpu: 1}}}, spreads: [*zones]}}
  expect: {launch: [{zone: east}, {zone: north}, {zone: west}]}
