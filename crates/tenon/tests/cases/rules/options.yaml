- rule: the list of types is cut to the cheapest
  args: [--max-instance-types, "2"]
  given: {pending: {web: {cpu: 3}}}
  expect: {launch: [{options: [medium, large]}]}

- rule: the cut keeps the values that minValues asks for
  args: [--max-instance-types, "2"]
  given:
    types:
      blue1: {cpu: 2, price: 0.1, with: {labels: {line: blue}}}
      blue2: {cpu: 2, price: 0.2, with: {labels: {line: blue}}}
      gold1: {cpu: 2, price: 0.3, with: {labels: {line: gold}}}
      gold2: {cpu: 2, price: 0.4, with: {labels: {line: gold}}}
    pools: {main: {requires: line Exists, minValues: {line: 2}}}
    pending: {web: {cpu: 1}}
  expect: {launch: [{options: [blue1, gold1]}]}

- rule: a node is filled only as far as minValues allows
  given:
    pools: {main: {requires: $type Exists, minValues: {$type: 3}}}
    pending: {web: {replicas: 2, cpu: 4}}
  expect: {launch: [{times: 2, options: [medium, large, huge]}]}

- rule: under Strict a pod that leaves too few types gets no node
  given: &narrow
    pools: {main: {requires: $type Exists, minValues: {$type: 3}}}
    pending: {web: {cpu: 6}}
  expect: {unplaced: [web], because: minValues}

- rule: under BestEffort it gets a node with the types that are left
  args: [--min-values-policy, BestEffort]
  given: *narrow
  expect: {launch: [{options: [large, huge]}]}

- rule: minValues on the zone counts the zones left open, which a volume can take away
  given:
    pools: {main: {requires: $zone Exists, minValues: {$zone: 3}}}
    volumes: {data: [$zone In east north]}
    pending: {db: {mounts: [data]}, web: {}}
  expect: {launch: [{pods: 1}], unplaced: [db], because: $zone}

- rule: spot is used where the pool allows it and it is cheaper
  given:
    types:
      only:
        cpu: 2
        with:
          offerings:
          - {zone: east, capacityType: on-demand, price: 0.2}
          - {zone: west, capacityType: spot, price: 0.05}
          - {zone: north, capacityType: spot, price: 0.01, available: false}
    pools: {main: {requires: $capacity In spot on-demand}}
    pending: {web: {}}
  expect: {launch: [{capacity: spot, zone: west}]}

- rule: a pod whose only offering is sold out is told so
  given:
    types: {only: {cpu: 2, with: {offerings: [{zone: east, capacityType: on-demand, price: 0.2, available: false}]}}}
    pending: {web: {}}
  expect: {unplaced: [web], because: available}

- rule: free slots of a reservation are used up before anything is paid for
  given:
    types: &reserved
      held:
        cpu: 4
        with:
          offerings:
          - {zone: east, capacityType: on-demand, price: 0.3}
          - {zone: west, capacityType: reserved, price: 0, reservationID: cr-west, reservationCapacity: 3}
    pools: {main: &either {requires: $capacity In reserved on-demand}}
    pending: {web: {replicas: 5, cpu: 4}}
  expect: {launch: [{times: 3, capacity: reserved, zone: west}, {times: 2, capacity: on-demand}]}

- rule: pools draw on one ledger of slots
  given:
    types: *reserved
    pools: {one: *either, two: *either}
    pending:
      first: {replicas: 2, cpu: 4, requires: [$pool In one]}
      second: {replicas: 2, cpu: 4, requires: [$pool In two]}
  expect: {launch: [{times: 3, capacity: reserved}, {capacity: on-demand}]}

- rule: the pods that a reserved pool has no slot for go to a lighter pool in the same plan
  given:
    types: *reserved
    pools: {prepaid: {requires: $capacity In reserved, with: {weight: 10}}, rest: {requires: $capacity In on-demand}}
    pending: {web: {replicas: 4, cpu: 4}}
  expect: {launch: [{times: 3, pool: prepaid}, {pool: rest}]}

- rule: with nothing to fall back on, pods wait for a slot
  given:
    types: *reserved
    pools: {main: {requires: $capacity In reserved}}
    pending: {web: {replicas: 4, cpu: 4}}
  expect: {launch: [{times: 3, capacity: reserved}], unplaced: [web], because: reservation}

- rule: a slot comes before a type that is cheaper on paper, and survives the cut
  args: [--max-instance-types, "1"]
  given:
    types:
      cheap: {cpu: 2, price: 0.1}
      held:
        cpu: 8
        with: {offerings: [{zone: west, capacityType: reserved, price: 0.4, reservationID: cr-west, reservationCapacity: 1}]}
    pools: {main: *either}
    pending: {web: {cpu: 1}}
  expect: {launch: [{capacity: reserved, options: [held]}]}
