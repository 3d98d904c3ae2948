# A value that Karpenter's chart has keeps its name and its meaning. docs/install.md lists the differences.

nameOverride: ""
fullnameOverride: ""
# Put on every object.
additionalLabels: {}
additionalAnnotations: {}

serviceAccount:
  create: true
  # The release's full name if empty.
  name: ""
  # For IRSA: {eks.amazonaws.com/role-arn: ARN}
  annotations: {}
additionalClusterRoleRules: []

replicas: 2
revisionHistoryLimit: 10
strategy:
  rollingUpdate:
    maxUnavailable: 1
podDisruptionBudget:
  maxUnavailable: 1
priorityClassName: system-cluster-critical
# The controller needs 15 s at most to finish its steps and free the Lease.
terminationGracePeriodSeconds: 30
schedulerName: default-scheduler
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
imagePullPolicy: IfNotPresent
imagePullSecrets: []
hostNetwork: false
# Use Default if the cluster's DNS runs on nodes that Tenon launches.
dnsPolicy: ClusterFirst
dnsConfig: {}
# A list. It has no default, since Helm would warn of the empty map that Karpenter's values have here.
initContainers: null
extraVolumes: []

nodeSelector:
  kubernetes.io/os: linux
# A pod term or a spread constraint without a labelSelector selects this release's pods.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions:
        - {key: karpenter.sh/nodepool, operator: DoesNotExist}
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
- {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
tolerations:
- {key: CriticalAddonsOnly, operator: Exists}

controller:
  containerName: controller
  # No image is published: build one from the Dockerfile, and name it here.
  image:
    repository: tenon
    # The chart's appVersion if empty.
    tag: ""
    digest: ""
  resources: {}
  # A variable here replaces the one that a setting gives.
  env: []
  envFrom: []
  # Merged over a restricted context: user 65532, a read-only root and no capabilities.
  securityContext: {}
  extraVolumeMounts: []
  sidecarContainer: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081

logLevel: info
logOutputPaths: [stdout]

# Each setting becomes the variable of the same name: batchMaxDuration is BATCH_MAX_DURATION. One that is empty or
# left out keeps the controller's default. docs/configuration.md and docs/aws.md describe them all.
settings:
  # Required.
  clusterName: ""
  clusterEndpoint: ""
  clusterCABundle: ""
  interruptionQueue: ""
  # auto holds new nodes for their planned pods. It adds the right to patch pods, and a policy that narrows it.
  # "off", in quotes, adds neither.
  hold: auto
  # More owners whose pods may be steered, such as Workflow.argoproj.io.
  holdOwners: []
  # Lets Tenon scale a Deployment from 1 replica to 2 and back, if its pods have tenon.sh/surge: "true".
  # It adds the right to scale Deployments, and a policy that narrows it to that.
  surge: false
  # Only reports what it would launch and save, and gets no right to write.
  shadow: false
  # Tenon stands by while a Karpenter pod is live in one of these, or in the release's namespace.
  karpenterNamespaces: [kube-system, karpenter]
  # Consolidates nodes in spite of safe-to-evict: "false" or on-completion, and of scale-down-disabled.
  ignoreClusterAutoscalerAnnotations: false
  # false launches nodes for pods with resource claims. null means true, unless a DRA gate is on.
  ignoreDRARequests: null
  # Leaves ProvisioningRequests to Cluster Autoscaler, and takes the rights on them away.
  ignoreProvisioningRequests: false
  featureGates:
    reservedCapacity: true
    # Has scale-downs take the pods of surplus nodes first. It adds the right to patch pods, which the same policy narrows.
    # podDeletionCostManagement: true

service:
  annotations: {}

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  additionalLabels: {}
  # The job label of the series. Karpenter's dashboards select this one.
  job: karpenter
  relabelings: []
  metricRelabelings: []
  sampleLimit: null
  # Merged into the endpoint, as in {interval: 1m, scrapeTimeout: 30s}.
  endpointConfig: {}
prometheusRule:
  enabled: false
  additionalLabels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
