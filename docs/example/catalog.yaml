# Three invented instance types, for the examples in ../cli.md.
instanceTypes:
- name: small
  labels: {kubernetes.io/arch: amd64}
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.1}]
- name: large
  labels: {kubernetes.io/arch: amd64}
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.7}]
- name: small-arm
  labels: {kubernetes.io/arch: arm64}
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  offerings: [{zone: zone-a, capacityType: on-demand, price: 0.11}]
