instanceTypes:
- name: small
  allocatable: {cpu: 4, memory: 16Gi, pods: 20}
  offerings:
  - {zone: a, capacityType: on-demand, price: 0.2}
  - {zone: b, capacityType: on-demand, price: 0.21}
  - {zone: a, capacityType: spot, price: 0.1}
  - {zone: b, capacityType: spot, price: 0.11}
- name: large
  allocatable: {cpu: 16, memory: 64Gi, pods: 60}
  offerings: [{zone: a, capacityType: on-demand, price: 0.8}]
