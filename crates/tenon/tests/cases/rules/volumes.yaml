- rule: any term of a volume's node affinity is enough
  given:
    volumes: {data: [$zone In south, $zone In west]}
    pending: {db: {mounts: [data]}}
  expect: {launch: [{zone: west}]}

- rule: any topology term of a StorageClass is enough
  given: {storageClasses: {fast: [[south], [west]]}, pending: {db: {replicas: 2, disk: fast}}}
  expect: {launch: [{zone: west, pods: 2}]}

- rule: a pod goes where all of its volumes can be
  given:
    volumes: {logs: [$zone In east, $zone In west]}
    storageClasses: {fast: [[north], [west]]}
    pending: {db: {mounts: [logs], disk: fast}}
  expect: {launch: [{zone: west}]}

- rule: a volume that no pool can reach is named
  given: {volumes: {ledger: [$zone In south]}, pending: {db: {mounts: [ledger]}}}
  expect: {unplaced: [db], because: ledger}

- rule: an ephemeral volume follows its StorageClass
  given:
    storageClasses: {fast: [[north]]}
    pending:
      job: {with: {volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {storageClassName: fast}}}}]}}
  expect: {launch: [{zone: north}]}

- rule: a new node takes no more volumes than its type can attach
  given:
    types: &two {only: {cpu: 8, price: 0.5, with: {volumeLimits: {disk.example.com: 2}}}}
    storageClasses: {fast: []}
    pending: {db: {replicas: 8, disk: fast}}
  expect: {launch: [{times: 4, pods: 2}]}

- rule: a volume that replicas share counts against the attach limit once for each
  given: {types: *two, volumes: {media: []}, pending: {web: {replicas: 4, mounts: [media]}}}
  expect: {launch: [{times: 2, pods: 2}]}

- rule: a node takes no more volumes than its CSINode allows
  given:
    volumes: {data: []}
    storageClasses: {fast: []}
    nodes: {old: {zone: east, cpu: 8, attaches: 3, runs: {cache: {mounts: [data]}}}}
    pending: {db: {replicas: 3, disk: fast}}
  expect: {existing: {old: [db, db]}, launch: [{pods: 1}]}

- rule: a pod whose claim is missing is named, gets no room and holds nobody up
  given: {pending: {db: {cpu: 8, mounts: [misplaced]}, web: {cpu: 1}}}
  expect: {launch: [{type: small, pods: 1}], unplaced: [db], because: misplaced}

- rule: a claim whose StorageClass is missing is broken too
  given: {pending: {db: {disk: unheard}}}
  expect: {unplaced: [db], because: data-db-0}

- rule: a pod with a resource claim is named, gets no room and holds nobody up
  given:
    pending: {train: {cpu: 8, with: {resourceClaims: [{name: card, resourceClaimName: card}]}}, web: {cpu: 1}}
  expect: {launch: [{type: small, pods: 1}], unplaced: [train], because: card}

- rule: a pool picks the value of its own label that a volume needs
  given:
    pools: {main: {requires: rack In one two}}
    volumes: {data: [rack In two]}
    pending: {db: {mounts: [data]}}
  expect: {launch: [{pool: main}]}
