# One object of each kind that scales a workload, gives it defaults or stands for an operator's pods.
apiVersion: v1
kind: LimitRange
metadata: {name: defaults}
spec:
  limits:
  - type: Container
    defaultRequest: {cpu: 100m, memory: 128Mi}
    max: {cpu: 8}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: main
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {kind: Rollout, name: web}
  minReplicas: 3
  maxReplicas: 10
---
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata: {name: queue}
spec:
  minReplicaCount: 1
  jobTargetRef:
    parallelism: 2
    template:
      spec:
        containers:
        - name: main
---
apiVersion: monitoring.coreos.com/v1
kind: Prometheus
metadata: {name: main}
spec:
  replicas: 2
  shards: 2
  paused: false
  resources:
    requests: {cpu: 1.5, memory: 4Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: train}
spec:
  enableInTreeAutoscaling: true
  headGroupSpec:
    template:
      spec:
        containers:
        - name: head
  workerGroupSpecs:
  - groupName: cpu
    replicas: 2
    numOfHosts: 1
    template:
      spec:
        containers:
        - name: worker
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: etl}
spec:
  type: Python
  memoryOverheadFactor: "0.2"
  sparkConf:
    spark.dynamicAllocation.enabled: "true"
  driver: {cores: 1, memory: 512m}
  executor: {instances: 2, cores: 2, memory: 4g}
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata: {name: discount}
spec: {requirements: [], priceAdjustment: -30%}
