# An invented page of a history, for the manual's examples.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tenon-history-0
  namespace: kube-system
  labels: {tenon.sh/history: "true"}
data:
  version: "1"
  records: |
    {"id":"launch-5f0c2a7e91d3b846","serial":2,"time":"2026-01-05T01:40:11Z","action":"Launched","cause":"PendingPods","reason":"launched for deployment/shop/api (6 pods): m6a.2xlarge spot in us-east-1a, at $0.1140 an hour","node":"ip-10-0-3-7","nodeClaim":"default-x7k2p","nodePool":"default","providerID":"aws:///us-east-1a/i-0a1","instanceType":"m6a.2xlarge","capacityType":"spot","zone":"us-east-1a","pricePerHour":0.114,"workloads":{"deployment/shop/api":6}}
    {"id":"launch-c41b7d09e2a6f538","serial":4,"time":"2026-01-05T03:11:05Z","action":"Launched","cause":"Underutilized","reason":"launched to replace default-x7k2p as Underutilized in move 9q6mzt4b: m6a.large spot in us-east-1a, at $0.0310 an hour","node":"ip-10-0-1-9","nodeClaim":"default-r5w8d","nodePool":"default","providerID":"aws:///us-east-1a/i-0b2","instanceType":"m6a.large","capacityType":"spot","zone":"us-east-1a","pricePerHour":0.031,"move":"9q6mzt4b","workloads":{"deployment/shop/api":2}}
    {"id":"evictions-8e3f61b0d75c29a4","serial":6,"time":"2026-01-05T03:12:02Z","action":"Evicted","cause":"Underutilized","reason":"evicted 2 pods: 2 to ip-10-0-1-9; Ready within 22s","node":"ip-10-0-3-7","nodeClaim":"default-x7k2p","nodePool":"default","move":"9q6mzt4b","workloads":{"deployment/shop/api":2},"pods":[{"name":"api-7d4b9-2xkqz","workload":"deployment/shop/api","evictedAt":"2026-01-05T03:12:02Z","successor":"api-7d4b9-m8vtr","to":"ip-10-0-1-9","readySeconds":19},{"name":"api-7d4b9-9hw4c","workload":"deployment/shop/api","evictedAt":"2026-01-05T03:12:02Z","successor":"api-7d4b9-p6n2j","to":"ip-10-0-1-9","readySeconds":22}]}
    {"id":"removal-5f0c2a7e91d3b846","serial":8,"time":"2026-01-05T03:12:40Z","action":"Removed","cause":"Underutilized","reason":"removed as Underutilized in move 9q6mzt4b, with default-r5w8d in its place; it was m6a.2xlarge spot in us-east-1a, at $0.1140 an hour","node":"ip-10-0-3-7","nodeClaim":"default-x7k2p","nodePool":"default","providerID":"aws:///us-east-1a/i-0a1","instanceType":"m6a.2xlarge","capacityType":"spot","zone":"us-east-1a","pricePerHour":0.114,"move":"9q6mzt4b","deletedAt":"2026-01-05T03:12:25Z"}
    {"id":"removal-07a9e4c3b1f8d256","serial":9,"time":"2026-01-05T09:00:03Z","action":"NotLaunched","cause":"InsufficientCapacity","reason":"not launched for job/ml/train (1 pod), as the cloud refused: no capacity","nodeClaim":"gpu-k3d7s","nodePool":"gpu","workloads":{"job/ml/train":1}}
