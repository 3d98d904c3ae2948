- rule: a cap in dollars leaves a claim only the options that it can pay for
  given:
    pools: {main: {dollars: "0.62"}}
    pending: {web: &apart {replicas: 3, cpu: 3, avoids: [{app: web, over: $host}]}}
  expect: {launch: [{times: 2, zone: east, options: [medium]}], unplaced: [web], because: 0.62 on tenon.sh/max-dollars-per-hour}

- rule: a cap in dollars counts the nodes that run, and can be used to the last cent
  given:
    pools: {main: {dollars: "0.8"}}
    nodes: {old: {zone: east, cpu: 8, pool: main, labels: {$type: large}, runs: {db: {cpu: 8}}}}
    pending: {web: *apart}
  expect: {launch: [{type: medium}], unplaced: [web, web], because: max-dollars-per-hour}

- rule: under a cap in dollars, the nodes that hold the most pods are bought
  given:
    pools: {main: {dollars: "1"}}
    pending: {web: {replicas: 10, cpu: 2}}
  expect: {launch: [{type: huge, pods: 8}], unplaced: [web, web], because: max-dollars-per-hour}

- rule: a claim keeps to spot where the price on demand would pass the cap
  given:
    types: &both
      only:
        cpu: 4
        with:
          offerings:
          - {zone: east, capacityType: spot, price: 0.1}
          - {zone: east, capacityType: on-demand, price: 0.5}
    pools: {main: {requires: $capacity In spot on-demand, dollars: "0.3"}}
    pending: {web: *apart}
  expect: {launch: [{times: 3, capacity: spot}]}

- rule: a quota's cap in dollars spans pools, and prices a node that is in none
  given:
    pools: {a: {}, b: {}}
    quotas: {budget: {dollars: "1.2"}}
    nodes: {old: {zone: east, cpu: 8, labels: {$type: large}, runs: {db: {cpu: 8}}}}
    pending: {web: *apart}
  expect: {launch: [{times: 2, type: medium}], unplaced: [web], because: CapacityQuota budget}

- rule: a node of a type that the catalog lacks costs what one as large would
  given:
    quotas: {budget: {dollars: "0.85"}}
    nodes: {old: {zone: east, cpu: 6, labels: {$type: retired}, runs: {db: {cpu: 6}}}}
    pending: {web: *apart}
  expect: {launch: [{type: medium}], unplaced: [web, web], because: budget}

- rule: a quota counts a Node that is being deleted, and no virtual one
  given:
    quotas: {all: {limits: {nodes: 3}}}
    nodes:
      going: {zone: east, cpu: 1, with: {metadata: {deletionTimestamp: "2020-01-01T00:00:00Z"}}}
      virtual: {zone: east, cpu: 1, labels: {type: virtual-kubelet}}
    pending: {web: *apart}
  expect: {launch: [{times: 2}], unplaced: [web], because: 3 on nodes in CapacityQuota all}

- rule: pools that no pod shares still share a quota, and priority decides
  given:
    pools: {a: {}, b: {}}
    quotas: {all: {limits: {cpu: 4}}}
    pending:
      bulk: {cpu: 3, requires: [$pool In a]}
      vital: {cpu: 3, requires: [$pool In b], with: {priorityClassName: high}}
    objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]
  expect: {launch: [{pool: b, options: [medium]}], unplaced: [bulk], because: CapacityQuota all}

- rule: claims go to other zones once a zone's quota is full
  given:
    quotas: {east: {selects: $zone In east, limits: {nodes: 1}}}
    pending: {web: *apart}
  expect: {launch: [{zone: east}, {times: 2, zone: north}]}

- rule: a claim that is narrowed out of a zone keeps the choice that minValues asks for
  given:
    pools: {main: {requires: $type Exists, minValues: {$type: 3}}}
    quotas: {east: {selects: failure-domain.beta.kubernetes.io/zone In east, limits: {nodes: 0}}}
    pending: {web: {cpu: 3}}
  expect: {launch: [{zone: north, options: [medium, large, huge]}]}

- rule: the larger types that minValues asks for count against a cap
  given:
    pools: {main: {requires: $type Exists, minValues: {$type: 3}}}
    quotas: {all: {limits: {cpu: 10}}}
    pending: {web: {cpu: 3}}
  expect: {unplaced: [web], because: minValues 3}

- rule: claims are bought on demand once the quota on spot is full
  given:
    types: *both
    pools: {main: {requires: $capacity In spot on-demand}}
    quotas: {spot: {selects: $capacity In spot, limits: {cpu: 8}}}
    pending: {web: *apart}
  expect: {launch: [{times: 2, capacity: spot}, {capacity: on-demand}]}

- rule: a quota selects by a pool's own labels, and pods spill into another pool
  given:
    pools: {red: {labels: {team: red}, with: {weight: 9}}, other: {}}
    quotas: {red: {selects: team In red, limits: {nodes: 1}}}
    pending: {web: *apart}
  expect: {launch: [{pool: red}, {times: 2, pool: other}]}

- rule: a node must fit every quota that selects it
  given:
    quotas: {loose: {limits: {nodes: 9}}, tight: {limits: {memory: 32Gi}}}
    pending: {web: *apart}
  expect: {launch: [{times: 2, options: [medium]}], unplaced: [web], because: tight}

- rule: a full quota on a resource stops no node that has none of it
  given:
    pending: {web: {}}
    objects:
    - {apiVersion: autoscaling.x-k8s.io/v1alpha1, kind: CapacityQuota, metadata: {name: gpus}, spec: {limits: {resources: {nvidia.com/gpu: 0}}}}
  expect: {launch: [{options: [small, medium, large, huge]}]}

- rule: a static pool gets no more nodes than a quota allows
  given:
    pools: {fixed: {with: {replicas: 5}}}
    quotas: {all: {limits: {cpu: 4}}}
  expect: {launch: [{times: 2, type: small}]}

- rule: a move needs room under a quota for its replacement beside its source
  args: [--consolidate]
  given:
    quotas: {all: {limits: {nodes: 1}}}
    nodes: {big: &oversized {zone: east, cpu: 16, pool: main, labels: {$type: huge}, runs: {web: {cpu: 1}}}}
  expect: {}

- rule: with that room, the replacement lists only what fits in it
  args: [--consolidate]
  given:
    pools: {main: {dollars: "1.15"}}
    nodes: {big: *oversized}
  expect: {remove: [big], replace: [{options: [small]}]}
