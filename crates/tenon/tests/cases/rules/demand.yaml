- rule: a buffer and the pending pods share the cheapest nodes
  args: &gate [--feature-gates, CapacityBuffer=true]
  given:
    pending: {web: {cpu: 3}}
    objects:
    - &shape
      apiVersion: v1
      kind: PodTemplate
      metadata: {name: shape}
      template: {spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}}
    - &one
      apiVersion: autoscaling.x-k8s.io/v1beta1
      kind: CapacityBuffer
      metadata: {name: spare}
      spec: {podTemplateRef: {name: shape}, replicas: 1}
  expect: {launch: [{type: large, pods: 1}]}

- rule: without its gate a buffer buys nothing
  given: {objects: [*shape, *one]}
  expect: {launch: []}

- rule: a buffer takes free room before it buys any
  args: *gate
  given:
    nodes: {old: {zone: east, cpu: 4}}
    objects: [*shape, *one]
  expect: {launch: []}

- rule: a pod of the lowest priority has the last of a limit before a buffer
  args: *gate
  given:
    pools: {main: {with: {limits: {cpu: 4}}}}
    pending: {web: {cpu: 3, with: {priority: -2147483648}}}
    objects: [*shape, *one]
  expect: {launch: [{type: medium, pods: 1}]}

- rule: a buffer of a workload keeps to its anti-affinity
  args: *gate
  given:
    pending: {web: {replicas: 2, cpu: 0.5, avoids: [{app: web, over: $host}]}}
    objects:
    - &half
      apiVersion: autoscaling.x-k8s.io/v1beta1
      kind: CapacityBuffer
      metadata: {name: spare}
      spec: {scalableRef: {kind: Deployment, name: web}, percentage: 50}
  expect: {launch: [{times: 2, type: small, pods: 1}, {type: small, pods: 0}]}

- rule: no placeholder counts for the spread of real pods
  args: *gate
  given:
    pending: {web: {replicas: 2, cpu: 2, spreads: [{topologyKey: $zone}]}}
    objects: [*half]
  expect: {launch: [{zone: east, pods: 1}, {zone: north, pods: 1}, {zone: west, pods: 0}]}

- rule: consolidation keeps the cheapest empty node that holds a buffer
  args: &consolidate [--feature-gates, CapacityBuffer=true, --consolidate]
  given:
    nodes:
      a: {zone: west, cpu: 4, pool: main, labels: {$type: medium}}
      b: {zone: east, cpu: 4, pool: main, labels: {$type: medium}}
      c: {zone: east, cpu: 2, pool: main, labels: {$type: small}}
    objects: [*shape, *one]
  expect: {remove: [a, c]}

- rule: consolidation replaces a node that is too large for its buffer
  args: *consolidate
  given:
    nodes:
      a: {zone: east, cpu: 16, pool: main, labels: {$type: huge}}
      b: {zone: east, cpu: 16, pool: main, labels: {$type: huge}}
    objects: [*shape, *one]
  expect: {remove: [a, b], replace: [{type: medium}]}

- rule: no pod is moved into a buffer's room
  args: *consolidate
  given:
    types: {medium: {cpu: 4, price: 0.3}}
    nodes:
      a: {zone: east, cpu: 4, pool: main, labels: {$type: medium}, runs: {web: {cpu: 2}}}
      b: {zone: east, cpu: 4, pool: main, labels: {$type: medium}}
    objects: [*shape, *one]
  expect: {remove: []}

- rule: a request with one pod that fits no node gets none
  given:
    objects:
    - *shape
    - {apiVersion: v1, kind: PodTemplate, metadata: {name: giant}, template: {spec: {containers: [{name: main, resources: {requests: {cpu: 99}}}]}}}
    - apiVersion: autoscaling.x-k8s.io/v1
      kind: ProvisioningRequest
      metadata: {name: train}
      spec:
        provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
        podSets: [{podTemplateRef: {name: shape}, count: 2}, {podTemplateRef: {name: giant}, count: 1}]
  expect: {launch: []}

- rule: the pods that consume a request are not bought beside it
  given:
    objects:
    - *shape
    - &two
      apiVersion: autoscaling.x-k8s.io/v1
      kind: ProvisioningRequest
      metadata: {name: train}
      spec:
        provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
        podSets: [{podTemplateRef: {name: shape}, count: 2}]
    - &consumer
      apiVersion: batch/v1
      kind: Job
      metadata: {name: job}
      spec:
        template:
          metadata: {annotations: {autoscaling.x-k8s.io/consume-provisioning-request: train}}
          spec: {containers: [{name: main, resources: {requests: {cpu: 3}}}]}
  expect: {launch: [{type: large, pods: 1}]}

- rule: a pod gets no node while the request that it consumes gets none
  given:
    pools: {main: {with: {limits: {cpu: 4}}}}
    objects: [*shape, *two, *consumer]
  expect: {unplaced: [job], because: ProvisioningRequest default/train}

- rule: a request has a limit before a buffer
  args: *gate
  given:
    pools: {main: {with: {limits: {cpu: 8}}}}
    objects: [*shape, *one, *two]
  expect: {launch: [{type: large}]}

- rule: a check launches nothing
  given:
    objects:
    - *shape
    - &check
      apiVersion: autoscaling.x-k8s.io/v1
      kind: ProvisioningRequest
      metadata: {name: check}
      spec:
        provisioningClassName: check-capacity.autoscaling.x-k8s.io
        podSets: [{podTemplateRef: {name: shape}, count: 1}]
  expect: {launch: []}

- rule: a booked node is in no move
  args: [--consolidate]
  given:
    nodes:
      a: {zone: east, cpu: 16, pool: main, labels: {$type: huge}}
      b: {zone: east, cpu: 2, pool: main, labels: {$type: small}}
    objects: [*shape, *check]
  expect: {remove: [b]}

- rule: a request that has failed asks for nothing
  given:
    objects:
    - *shape
    - apiVersion: autoscaling.x-k8s.io/v1beta1
      kind: ProvisioningRequest
      metadata: {name: train}
      spec:
        provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
        podSets: [{podTemplateRef: {name: shape}, count: 2}]
      status: {conditions: [{type: Failed, status: "True", reason: Expired, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}
  expect: {launch: []}

- rule: a request that is left to another controller buys nothing
  args: [--ignore-provisioning-requests]
  given: {objects: [*shape, *two]}
  expect: {launch: []}

- rule: a pod that consumes such a request gets a node like any other
  args: [--ignore-provisioning-requests]
  given: {objects: [*shape, *two, *consumer]}
  expect: {launch: [{type: medium, pods: 1}]}

- rule: a buffer that gives way under one pool's limit buys in another pool
  args: *gate
  given:
    pools: &limited {main: {with: {limits: {cpu: 8}}}, other: {requires: $type In medium}}
    nodes: {idle: {zone: east, cpu: 4, pool: main, labels: {$type: medium}}}
    pending: {big: {cpu: 7}}
    objects: [*shape, *one]
  expect: {launch: [{pool: other, pods: 0}], unplaced: [big], because: limit}

- rule: a buffer does not give up a node that would stay
  args: *gate
  given:
    pools: *limited
    nodes:
      idle:
        {zone: east, cpu: 4, pool: main, labels: {$type: medium}, with: {metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}}}
    pending: {big: {cpu: 7}}
    objects:
    - *shape
    - {apiVersion: autoscaling.x-k8s.io/v1beta1, kind: CapacityBuffer, metadata: {name: spare}, spec: {podTemplateRef: {name: shape}, replicas: 2}}
  expect: {launch: [{type: medium, pods: 0}], unplaced: [big], because: limit}
