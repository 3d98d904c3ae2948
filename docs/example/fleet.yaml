# Five nodes and their pods, for the example in ../report.md. One node is paid for in advance, and one has no price.
apiVersion: v1
kind: List
items:
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: default}
  spec:
    template:
      spec:
        nodeClassRef: {group: example.com, kind: NodeClass, name: default}
        requirements: []
- apiVersion: tenon.sh/v1alpha1
  kind: Commitment
  metadata: {name: prepaid}
  spec: {type: ReservedInstances, instanceType: large, count: 1, dollarsPerHour: "0.42"}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {namespace: search, name: index}
  spec: {selector: {matchLabels: {app: index}}, maxUnavailable: 0}
- &node
  apiVersion: v1
  kind: Node
  metadata:
    name: node-1
    labels: &large
      karpenter.sh/nodepool: default
      karpenter.sh/capacity-type: on-demand
      node.kubernetes.io/instance-type: large
      topology.kubernetes.io/zone: zone-a
  status:
    allocatable: {cpu: 16, memory: 64Gi, pods: 110}
    conditions: [{type: Ready, status: "True"}]
- {<<: *node, metadata: {name: node-2, labels: *large}}
- {<<: *node, metadata: {name: node-3, labels: *large}}
- {<<: *node, metadata: {name: node-4, labels: *large}}
- {<<: *node, metadata: {name: old-1, labels: {node.kubernetes.io/instance-type: retired}}, spec: {unschedulable: true}}
- apiVersion: v1
  kind: Pod
  metadata:
    {namespace: shop, name: web-1, labels: {app: web},
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]}
  spec: {nodeName: node-1, containers: [{name: main, resources: {requests: {cpu: 15, memory: 24Gi}}}]}
- apiVersion: v1
  kind: Pod
  metadata:
    {namespace: shop, name: web-2, labels: {app: web},
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]}
  spec: {nodeName: node-2, containers: [{name: main, resources: {requests: {cpu: 15, memory: 24Gi}}}]}
- apiVersion: v1
  kind: Pod
  metadata:
    {namespace: shop, name: cart-1, labels: {app: cart},
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: cart, uid: cart, controller: true}]}
  spec: {nodeName: node-3, containers: [{name: main, resources: {requests: {cpu: 2, memory: 4Gi}}}]}
- apiVersion: v1
  kind: Pod
  metadata:
    {namespace: search, name: index-1, labels: {app: index},
     ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: index, uid: index, controller: true}]}
  spec: {nodeName: node-4, containers: [{name: main, resources: {requests: {cpu: 2, memory: 8Gi}}}]}
- apiVersion: v1
  kind: Pod
  metadata:
    {namespace: kube-system, name: logs-1, labels: {app: logs},
     ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: logs, controller: true}]}
  spec: {nodeName: node-1, containers: [{name: main, resources: {requests: {cpu: 500m, memory: 1Gi}}}]}
