---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeClaim
    listKind: NodeClaimList
    plural: nodeclaims
    singular: nodeclaim
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
      name: Type
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/capacity-type
      name: Capacity
      type: string
    - jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
      name: Zone
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.imageID
      name: ImageID
      priority: 1
      type: string
    - jsonPath: .status.providerID
      name: ID
      priority: 1
      type: string
    - jsonPath: .metadata.labels.karpenter\.sh/nodepool
      name: NodePool
      priority: 1
      type: string
    - jsonPath: .spec.nodeClassRef.name
      name: NodeClass
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Drifted")].status
      name: Drifted
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: A NodeClaim asks the cloud for one node, and follows that node until it is gone.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The node that is wanted. It cannot be changed.
            properties:
              expireAfter:
                default: 720h
                description: The age at which the node is drained and removed, or `Never`.
                pattern: ^(([0-9]+(s|m|h))+|Never)$
                type: string
              nodeClassRef:
                description: The object that holds the cloud's own settings for the node.
                properties:
                  group:
                    description: The object's API group, without a version.
                    pattern: ^[^/]*$
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self != ''
                  kind:
                    description: The object's kind.
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self != ''
                  name:
                    description: The object's name.
                    type: string
                    x-kubernetes-validations:
                    - message: must not be empty
                      rule: self != ''
                required:
                - group
                - kind
                - name
                type: object
              requirements:
                description: >-
                  What the node's labels must meet. These narrow the choice of instance type,
                  zone and capacity type.
                items:
                  description: A condition on one of a node's labels.
                  properties:
                    key:
                      description: The label's key.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                      x-kubernetes-validations:
                      - message: only the well-known labels under karpenter.sh can be used
                        rule: >-
                          self in ["karpenter.sh/capacity-type", "karpenter.sh/nodepool"] ||
                          !self.find("^([^/]+)").endsWith("karpenter.sh")
                      - message: kubernetes.io/hostname is set for each node and cannot be used
                        rule: self != "kubernetes.io/hostname"
                      - message: only the well-known labels under karpenter.k8s.aws can be used
                        rule: >-
                          self in ["karpenter.k8s.aws/capacity-reservation-id",
                          "karpenter.k8s.aws/capacity-reservation-interruptible", "karpenter.k8s.aws/capacity-reservation-type",
                          "karpenter.k8s.aws/instance-accelerator-count",
                          "karpenter.k8s.aws/instance-accelerator-manufacturer", "karpenter.k8s.aws/instance-accelerator-name",
                          "karpenter.k8s.aws/instance-capability-flex", "karpenter.k8s.aws/instance-category",
                          "karpenter.k8s.aws/instance-cpu", "karpenter.k8s.aws/instance-cpu-manufacturer",
                          "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz",
                          "karpenter.k8s.aws/instance-ebs-bandwidth", "karpenter.k8s.aws/instance-encryption-in-transit-supported",
                          "karpenter.k8s.aws/instance-family", "karpenter.k8s.aws/instance-generation",
                          "karpenter.k8s.aws/instance-gpu-count", "karpenter.k8s.aws/instance-gpu-manufacturer",
                          "karpenter.k8s.aws/instance-gpu-memory", "karpenter.k8s.aws/instance-gpu-name",
                          "karpenter.k8s.aws/instance-hypervisor", "karpenter.k8s.aws/instance-local-nvme",
                          "karpenter.k8s.aws/instance-memory", "karpenter.k8s.aws/instance-network-bandwidth",
                          "karpenter.k8s.aws/instance-size", "karpenter.k8s.aws/instance-tenancy",
                          "karpenter.k8s.aws/placement-group-id", "karpenter.k8s.aws/placement-group-partition",
                          "karpenter.k8s.aws/ec2nodeclass"] ||
                          !self.find("^([^/]+)").endsWith("karpenter.k8s.aws")
                    minValues:
                      description: >-
                        The fewest different values of this label among the instance types that a
                        launch may choose from.
                      maximum: 50.0
                      minimum: 1.0
                      type: integer
                    operator:
                      description: How the label is compared with the values.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Gt
                      - Lt
                      - Gte
                      - Lte
                      type: string
                    values:
                      description: >-
                        A list for `In` and `NotIn`, one integer for `Gt`, `Lt`, `Gte` and `Lte`, and
                        otherwise nothing.
                      items:
                        type: string
                      maxLength: 63
                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - key
                  - operator
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: operator In needs at least one value
                  rule: "self.all(x, x.operator == 'In' ? x.values.size() != 0 : true)"
                - message: >-
                    operators Gt, Lt, Gte and Lte need exactly one value, an integer that is not
                    negative
                  rule: "self.all(x, (x.operator == 'Gt' || x.operator == 'Lt' || x.operator == 'Gte' || x.operator == 'Lte') ? (x.values.size() == 1 && int(x.values[0]) >= 0) : true)"
                - message: minValues cannot be more than the number of values
                  rule: "self.all(x, (x.operator == 'In' && has(x.minValues)) ? x.values.size() >= x.minValues : true)"
              resources:
                description: The room that the node must have.
                properties:
                  requests:
                    additionalProperties:
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: The least allocatable amount of each resource.
                    type: object
                type: object
              startupTaints:
                description: >-
                  Taints that the node starts with and that something else removes. Pods need not
                  tolerate them.
                items:
                  description: A mark that keeps away pods that do not tolerate it.
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate the taint.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The key.
                      minLength: 1
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                    timeAdded:
                      description: When the taint was added.
                      format: date-time
                      type: string
                    value:
                      description: The value, if any.
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              taints:
                description: Taints that the node keeps.
                items:
                  description: A mark that keeps away pods that do not tolerate it.
                  properties:
                    effect:
                      description: What happens to pods that do not tolerate the taint.
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: The key.
                      minLength: 1
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                    timeAdded:
                      description: When the taint was added.
                      format: date-time
                      type: string
                    value:
                      description: The value, if any.
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*(\/))?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              terminationGracePeriod:
                description: >-
                  The longest that a drain may take before the remaining pods are deleted.
                  Without it, there is no limit.
                pattern: ^([0-9]+(s|m|h))+$
                type: string
            required:
            - nodeClassRef
            - requirements
            type: object
            x-kubernetes-validations:
            - message: a NodeClaim's spec cannot be changed
              rule: self == oldSelf
          status:
            description: What has become of the claim.
            properties:
              allocatable:
                additionalProperties:
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The part of them that pods are expected to get.
                type: object
              capacity:
                additionalProperties:
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: The resources that the node is expected to have.
                type: object
              conditions:
                description: The stages that the node has reached, and what holds it up.
                items:
                  description: One thing that is true, false or not yet known of the object.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that was judged.
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      description: Why, as one word that programs can match.
                      maxLength: 1024
                      pattern: ^([A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?|)$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What is stated, such as Ready.
                      maxLength: 316
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              imageID:
                description: The image that the instance booted from.
                type: string
              lastPodEventTime:
                description: When a pod last arrived on the node or left it.
                format: date-time
                type: string
              nodeName:
                description: The name of the Node, once it has registered.
                type: string
              providerID:
                description: The cloud's ID for the instance, as in the Node's `spec.providerID`.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
