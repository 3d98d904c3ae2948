- rule: affinity follows a running pod
  given:
    nodes: &db {old: {zone: west, cpu: 1, runs: {db: {}}}}
    pending: {web: {cpu: 2, joins: [{app: db, over: $zone}]}}
  expect: {launch: [{zone: west}]}

- rule: affinity for a host that is full launches nothing
  given: {nodes: *db, pending: {web: {cpu: 2, joins: [{app: db, over: $host}]}}}
  expect: {unplaced: [web], because: $host}

- rule: affinity that nothing matches launches nothing
  given: {pending: {web: {joins: [{app: db, over: $zone}]}}}
  expect: {unplaced: [web], because: affinity}

- rule: replicas that want each other stay in one zone
  given:
    pools: {one: {requires: $zone In east, with: {limits: {nodes: "0"}}}, two: {requires: $zone In west}}
    pending: {web: {replicas: 3, cpu: 10, joins: [{app: web, over: $zone}]}}
  expect: {launch: [{times: 3, zone: west}]}

- rule: pods that want one host get a node that holds them all
  given: {pending: {db: {cpu: 3}, web: {cpu: 3, joins: [{app: db, over: $host}]}}}
  expect: {launch: [{type: large, pods: 2}]}

- rule: a pod is tried again once the pod that it waits for has a place
  given:
    pending:
      api: {cpu: 12, joins: [{app: cache, over: $zone}]}
      cache: {cpu: 11, joins: [{app: db, over: $zone}]}
      db: {cpu: 10, requires: [$zone In north]}
  expect: {launch: [{times: 3, zone: north}]}

- rule: a group goes where the volume of its first pod is
  given:
    volumes: &west {data: [$zone In west]}
    pending:
      a: &anchored {cpu: 9, labels: {app: pair}, mounts: [data], joins: [{app: pair, over: $zone}]}
      b: &free {cpu: 14, labels: {app: pair}, joins: [{app: pair, over: $zone}]}
  expect: {launch: [{times: 2, zone: west}]}

- rule: a group goes where the volume of its last pod is
  given: {volumes: *west, pending: {a: *free, b: *anchored}}
  expect: {launch: [{times: 2, zone: west}]}

- rule: a term looks in the pod's own namespace unless told otherwise
  given:
    nodes: &foreign {old: {zone: west, cpu: 1, runs: {db: {namespace: storage}}}}
    pending: {web: {cpu: 2, joins: [{app: db, over: $zone}]}}
  expect: {unplaced: [web], because: affinity}

- rule: a term can name namespaces
  given: {nodes: *foreign, pending: {web: {cpu: 2, joins: [{app: db, over: $zone, with: {namespaces: [storage]}}]}}}
  expect: {launch: [{zone: west}]}

- rule: a term can select namespaces by their labels
  given:
    nodes:
      one: {zone: east, cpu: 1, runs: {db: {namespace: live}}}
      two: {zone: north, cpu: 1, runs: {db: {namespace: trial}}}
    pending:
      web: {cpu: 2, avoids: [{app: db, over: $zone, with: {namespaceSelector: {matchLabels: {stage: live}}}}]}
    objects:
    - {apiVersion: v1, kind: Namespace, metadata: {name: live, labels: {stage: live}}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: trial, labels: {stage: trial}}}
  expect: {launch: [{zone: north}]}

- rule: anti-affinity over hosts gives each replica a node, which others may share
  given:
    pending:
      api: {replicas: 3, avoids: [{app: api, over: $host}]}
      web: {replicas: 3, avoids: [{app: web, over: $host}]}
  expect: {launch: [{times: 3, pods: 2}]}

- rule: anti-affinity over zones places a replica in each within one plan
  given: {pending: {db: {replicas: 4, avoids: [{app: db, over: $zone}]}}}
  expect: {launch: [{zone: east}, {zone: north}, {zone: west}], unplaced: [db], because: anti-affinity}

- rule: a running pod's anti-affinity binds a pod that has no rules
  given:
    nodes:
      one: {zone: east, cpu: 8, runs: &guard {db: {avoids: [{app: web, over: $zone}]}}}
      two: {zone: north, cpu: 8, runs: *guard}
    pending: {web: {}}
  expect: {launch: [{zone: west}]}

- rule: a pending pod's anti-affinity binds a pod that has no rules
  given: {pending: {db: {avoids: [{app: web, over: $host}]}, web: {}}}
  expect: {launch: [{times: 2, pods: 1}]}
