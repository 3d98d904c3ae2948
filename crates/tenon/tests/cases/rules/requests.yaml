- rule: containers add up, and every type that is large enough is an option
  given:
    pending:
      web:
        with:
          containers:
          - {name: one, image: app, resources: {requests: {cpu: 1200m}}}
          - {name: two, image: app, resources: {requests: {cpu: 1200m}}}
  expect: {launch: [{type: medium, zone: east, options: [medium, large, huge]}]}

- rule: init containers run one at a time, so the largest counts
  given:
    pending:
      web:
        cpu: 1.5
        with:
          initContainers:
          - {name: one, image: app, resources: {requests: {cpu: "3"}}}
          - {name: two, image: app, resources: {requests: {cpu: "3"}}}
  expect: {launch: [{type: medium}]}

- rule: a sidecar adds to the containers
  given:
    pending:
      web:
        cpu: 1.5
        with: {initContainers: [&sidecar {name: side, image: app, restartPolicy: Always, resources: {requests: {cpu: 1500m}}}]}
  expect: {launch: [{type: medium}]}

- rule: a sidecar adds to an init container that starts after it
  given:
    pending:
      web: {with: {initContainers: [*sidecar, &setup {name: setup, image: app, resources: {requests: {cpu: "3"}}}]}}
  expect: {launch: [{type: large}]}

- rule: a sidecar does not add to an init container that ends before it
  given: {pending: {web: {with: {initContainers: [*setup, *sidecar]}}}}
  expect: {launch: [{type: medium}]}

- rule: the overhead of a RuntimeClass adds to the pod
  given:
    pending: {web: {cpu: 1.9, with: {runtimeClassName: boxed}}}
    objects:
    - {apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: box, overhead: {podFixed: {cpu: 200m}}}
  expect: {launch: [{type: medium}]}

- rule: a request of the whole pod replaces those of its containers
  given: {pending: {web: {cpu: 1.5, with: {resources: {requests: {cpu: "7"}}}}}}
  expect: {launch: [{type: large}]}

- rule: a limit stands in for a request that is missing
  given: {pending: {web: {container: {resources: {limits: {memory: 20Gi}}}}}}
  expect: {launch: [{type: large}]}

- rule: a limit does not replace a request that is there
  given: {pending: {web: {cpu: 1, container: {resources: {limits: {cpu: "12"}}}}}}
  expect: {launch: [{type: small}]}

- rule: an extended resource needs a type that has it
  given:
    types:
      plain: {cpu: 4, price: 0.3}
      dongled: {cpu: 4, price: 2, with: {allocatable: {example.com/dongle: "1"}}}
    pending: {web: {replicas: 2, container: {resources: {limits: {example.com/dongle: "1"}}}}}
  expect: {launch: [{times: 2, options: [dongled]}]}

- rule: small accelerated nodes are chosen where a large one costs more for each device
  given:
    types:
      single: {cpu: 4, price: 0.8, with: {allocatable: {nvidia.com/gpu: "1"}}}
      octuple: {cpu: 32, price: 9, with: {allocatable: {nvidia.com/gpu: "8"}}}
    pending: {train: {replicas: 3, cpu: 1, container: {resources: {limits: {nvidia.com/gpu: "1"}}}}}
  expect: {launch: [{times: 3, type: single}]}

- rule: every pod takes a slot, even one that asks for nothing
  given:
    types: {only: {cpu: 4, price: 0.3, with: {allocatable: {pods: "5"}}}}
    pending: {idle: {replicas: 11}}
  expect: {launch: [{times: 3}]}

- rule: a pod that no type can hold is told which resource is short, and holds nobody up
  given: {pending: {giant: {container: {resources: {requests: {memory: 65Gi}}}}, web: {cpu: 1}}}
  expect: {launch: [{type: small, pods: 1}], unplaced: [giant], because: memory}
