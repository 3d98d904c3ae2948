- rule: a node takes as many pods as it has devices
  args: &on [--ignore-dra-requests=false]
  given:
    types: &types
      plain: {cpu: 8, price: 0.1}
      single:
        cpu: 8
        price: 1
        with: {devices: [&small {driver: gpu.example.com, count: 1, capacity: {memory: 16Gi}}]}
      quad:
        cpu: 8
        price: 3
        with: {devices: [&large {driver: gpu.example.com, count: 4, capacity: {memory: 80Gi}}]}
    templates: &one {one: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}
    pending: {train: {replicas: 5, cpu: 1, uses: [one]}}
  expect: {launch: [{type: quad, pods: 4}, {type: single, pods: 1}]}

- rule: a selector rules out the cheaper type
  args: *on
  given:
    types: *types
    templates:
      big:
        requests:
        - name: a
          exactly:
            deviceClassName: gpu
            selectors: &big
            - cel: {expression: "device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('40Gi'))"}
    pending: {train: {uses: [big]}}
  expect: {launch: [{options: [quad]}]}

- rule: a pod's claims add up
  args: *on
  given:
    types: *types
    templates:
      one: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}
      two: {requests: [{name: a, exactly: {deviceClassName: gpu, count: 2}}]}
    pending: {train: {replicas: 2, uses: [one, two]}}
  expect: {launch: [{type: quad, pods: 1, times: 2}]}

- rule: the first alternative that can be launched wins over a cheaper one
  args: *on
  given:
    types: *types
    templates: &either
      either:
        requests:
        - name: a
          firstAvailable: [{name: best, deviceClassName: gpu, selectors: *big}, {name: next, deviceClassName: gpu}]
    pending: {train: {uses: [either]}}
  expect: {launch: [{type: quad}]}

- rule: the next alternative is taken if no pool allows the first
  args: *on
  given: {types: *types, templates: *either, pools: {main: {requires: $type NotIn quad}}, pending: {train: {uses: [either]}}}
  expect: {launch: [{type: single}]}

- rule: devices that must match an attribute come from one group
  args: *on
  given:
    types:
      apart:
        cpu: 8
        price: 1
        with:
          devices:
          - &gpu {driver: gpu.example.com, count: 1, attributes: {example.com/root: {string: a}}}
          - {driver: nic.example.com, count: 1, attributes: {example.com/root: {string: b}}}
      close:
        cpu: 8
        price: 2
        with: {devices: [*gpu, {driver: nic.example.com, count: 1, attributes: {example.com/root: {string: a}}}]}
    templates:
      pair:
        requests: [{name: a, exactly: {deviceClassName: gpu}}, {name: b, exactly: {deviceClassName: nic}}]
        constraints: [{matchAttribute: example.com/root}]
    pending: {train: {uses: [pair]}}
  expect: {launch: [{options: [close]}]}

- rule: a node's free devices are used, and those of its pods are not
  args: *on
  given:
    types: *types
    templates: *one
    nodes: {old: {zone: east, cpu: 8, devices: [*large], runs: {early: {replicas: 3, uses: [one]}}}}
    pending: {train: {replicas: 2, uses: [one]}}
  expect: {existing: {old: [train]}, launch: [{type: single}]}

- rule: what a node of a type has published corrects the catalog
  args: *on
  given:
    types: *types
    templates: {big: {requests: [{name: a, exactly: {deviceClassName: gpu, selectors: *big}}]}}
    nodes:
      old:
        zone: east
        cpu: 8
        pool: main
        labels: {$type: single}
        devices: [{driver: gpu.example.com, count: 1, capacity: {memory: 48Gi}}]
        runs: {early: {uses: [big]}}
    pending: {train: {uses: [big]}}
  expect: {launch: [{type: single}]}

- rule: pods that share a claim share a node and its device
  args: *on
  given:
    types: *types
    templates: *one
    objects:
    - apiVersion: resource.k8s.io/v1
      kind: ResourceClaim
      metadata: {name: shared}
      spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}
    pending: {serve: {replicas: 3, cpu: 1, with: {resourceClaims: [{name: gpu, resourceClaimName: shared}]}}}
  expect: {launch: [{type: single, pods: 3}]}

- rule: a node with more devices than its pods claim is replaced by one with enough
  args: [--ignore-dra-requests=false, --consolidate]
  given:
    types: *types
    templates: *one
    nodes:
      old: {zone: east, cpu: 8, pool: main, labels: {$type: quad}, devices: [*large], runs: {train: {uses: [one]}}}
  expect: {remove: [old], replace: [{type: single}]}

- rule: a pod does not move to a node that lacks its device
  args: [--ignore-dra-requests=false, --consolidate]
  given:
    types: *types
    templates: *one
    nodes:
      old: {zone: east, cpu: 8, pool: main, labels: {$type: single}, devices: [*small], runs: {train: {uses: [one]}}}
      roomy: {zone: east, cpu: 8}
  expect: {}

- rule: a count of two billion is refused and holds nobody up
  args: *on
  given:
    types: *types
    templates: {many: {requests: [{name: a, exactly: {deviceClassName: gpu, count: 2000000000}}]}}
    pending: {train: {uses: [many]}, web: {cpu: 1}}
  expect: {launch: [{type: plain}], unplaced: [train], because: ResourceClaimTemplate many}

- rule: a selector that does not parse is named
  args: *on
  given:
    types: *types
    templates: {odd: {requests: [{name: a, exactly: {deviceClassName: gpu, selectors: [{cel: {expression: "1 +"}}]}}]}}
    pending: {train: {uses: [odd]}}
  expect: {unplaced: [train], because: selector}

- rule: a share of a device gets no node
  args: *on
  given:
    types: *types
    templates: {part: {requests: [{name: a, exactly: {deviceClassName: gpu, capacity: {requests: {memory: 1Gi}}}}]}}
    pending: {train: {uses: [part]}}
  expect: {unplaced: [train], because: capacity}

- rule: a class that does not exist is named
  args: *on
  given:
    types: *types
    templates: {lost: {requests: [{name: a, exactly: {deviceClassName: tpu}}]}}
    pending: {train: {uses: [lost]}}
  expect: {unplaced: [train], because: tpu}
