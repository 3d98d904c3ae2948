# What `make demo` applies. The fake cloud reads no NodeClass, so the one that is named here need not exist.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 1000}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
      # No old types, and not us-east-1e, which sells few others. NotIn also admits a catalog that has no generations.
      - {key: karpenter.k8s.aws/instance-generation, operator: NotIn, values: ['1', '2', '3', '4']}
      - {key: topology.kubernetes.io/zone, operator: NotIn, values: [us-east-1e]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: gpu}
spec:
  limits: {nvidia.com/gpu: 8}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
      - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
      taints:
      - {key: nvidia.com/gpu, effect: NoSchedule}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-shipper}
spec:
  selector: {matchLabels: {daemon: log-shipper}}
  template:
    metadata: {labels: {daemon: log-shipper}}
    spec:
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
      - {name: main, image: example.invalid/log-shipper, resources: {requests: {cpu: 100m, memory: 128Mi}}}
---
# Spread evenly over three zones.
apiVersion: apps/v1
kind: Deployment
metadata: {name: storefront}
spec:
  replicas: 24
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront}}
    spec:
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        minDomains: 3
        whenUnsatisfiable: DoNotSchedule
        labelSelector: {matchLabels: {app: storefront}}
      containers:
      - {name: main, image: example.invalid/storefront, resources: {requests: {cpu: 500m, memory: 512Mi}}}
---
# Runs anywhere.
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout}
spec:
  replicas: 20
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec:
      containers:
      - {name: main, image: example.invalid/checkout, resources: {requests: {cpu: 750m, memory: 1536Mi}}}
---
# Built only for x86.
apiVersion: apps/v1
kind: Deployment
metadata: {name: search}
spec:
  replicas: 6
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      nodeSelector: {kubernetes.io/arch: amd64}
      containers:
      - {name: main, image: example.invalid/search, resources: {requests: {cpu: 2, memory: 6Gi}}}
---
# Never on spot, and never two on one node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: database}
spec:
  replicas: 3
  selector: {matchLabels: {app: database}}
  template:
    metadata: {labels: {app: database}}
    spec:
      nodeSelector: {karpenter.sh/capacity-type: on-demand}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: database}}}
      containers:
      - {name: main, image: example.invalid/database, resources: {requests: {cpu: 2, memory: 24Gi}}}
---
# Many and small.
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer}
spec:
  replicas: 30
  selector: {matchLabels: {app: mailer}}
  template:
    metadata: {labels: {app: mailer}}
    spec:
      containers:
      - {name: main, image: example.invalid/mailer, resources: {requests: {cpu: 100m, memory: 256Mi}}}
---
# Needs a GPU.
apiVersion: apps/v1
kind: Deployment
metadata: {name: recommender}
spec:
  replicas: 1
  selector: {matchLabels: {app: recommender}}
  template:
    metadata: {labels: {app: recommender}}
    spec:
      nodeSelector: {karpenter.sh/nodepool: gpu}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
      - {name: main, image: example.invalid/recommender, resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}}
