# What the fake cloud of `make demo` sells: a few of EC2's types in three zones, at us-east-1's list prices on demand.
instanceTypes:
- name: c6g.large
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 1930m, memory: 3055Mi, pods: 29}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.068}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.068}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.068}
- name: c6g.xlarge
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 3920m, memory: 6525Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.136}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.136}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.136}
- name: c6g.2xlarge
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 7910m, memory: 14103Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.272}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.272}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.272}
- name: m6g.large
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 1930m, memory: 6844Mi, pods: 29}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.077}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.077}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.077}
- name: m6g.xlarge
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 3920m, memory: 14103Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.154}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.154}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.154}
- name: m6g.2xlarge
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 7910m, memory: 29258Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.308}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.308}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.308}
- name: r6g.large
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 1930m, memory: 14422Mi, pods: 29}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.1008}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.1008}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.1008}
- name: r6g.xlarge
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 3920m, memory: 29258Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.2016}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.2016}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.2016}
- name: r6g.2xlarge
  labels: {kubernetes.io/arch: arm64, kubernetes.io/os: linux}
  allocatable: {cpu: 7910m, memory: 59568Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.4032}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.4032}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.4032}
- name: c6a.large
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 1930m, memory: 3114Mi, pods: 29}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.0765}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.0765}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.0765}
- name: c6a.xlarge
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 3920m, memory: 6584Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.153}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.153}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.153}
- name: c6a.2xlarge
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 7910m, memory: 14162Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.306}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.306}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.306}
- name: m6a.large
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 1930m, memory: 6903Mi, pods: 29}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.0864}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.0864}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.0864}
- name: m6a.xlarge
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 3920m, memory: 14162Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.1728}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.1728}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.1728}
- name: m6a.2xlarge
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 7910m, memory: 29317Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.3456}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.3456}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.3456}
- name: r6a.large
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 1930m, memory: 14481Mi, pods: 29}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.1134}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.1134}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.1134}
- name: r6a.xlarge
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 3920m, memory: 29317Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.2268}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.2268}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.2268}
- name: r6a.2xlarge
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 7910m, memory: 59627Mi, pods: 58}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.4536}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.4536}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.4536}
- name: g4dn.2xlarge
  labels: {kubernetes.io/arch: amd64, kubernetes.io/os: linux}
  allocatable: {cpu: 7910m, memory: 29636Mi, pods: 29, nvidia.com/gpu: 1}
  offerings:
  - {zone: us-east-1a, capacityType: on-demand, price: 0.752}
  - {zone: us-east-1b, capacityType: on-demand, price: 0.752}
  - {zone: us-east-1c, capacityType: on-demand, price: 0.752}
