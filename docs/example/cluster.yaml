# A pool, a node that a pod keeps, pods that need nodes, and a pod that can have none.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {group: example.com, kind: NodeClass, name: default}
      requirements:
      - {key: kubernetes.io/arch, operator: In, values: [amd64]}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: default-x7k2p
  creationTimestamp: "2026-01-02T08:00:00Z"
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/registered: "true"
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: small
    topology.kubernetes.io/zone: zone-a
spec:
  nodeClassRef: {group: example.com, kind: NodeClass, name: default}
  requirements: []
  resources: {requests: {cpu: 1500m, pods: "1"}}
status: {providerID: "example://1"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/registered: "true"
    karpenter.sh/initialized: "true"
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    node.kubernetes.io/instance-type: small
    topology.kubernetes.io/zone: zone-a
spec: {providerID: "example://1"}
status:
  allocatable: {cpu: 2, memory: 8Gi, pods: 20}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  annotations: {karpenter.sh/do-not-disrupt: "true"}
spec:
  nodeName: node-1
  containers: [{name: main, resources: {requests: {cpu: 1500m, memory: 2Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 17
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers: [{name: main, resources: {requests: {cpu: 2, memory: 6Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
      containers: [{name: main, resources: {requests: {cpu: 1, memory: 1Gi}}}]
