---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  names:
    categories:
    - karpenter
    kind: NodeOverlay
    listKind: NodeOverlayList
    plural: nodeoverlays
    shortNames:
    - overlays
    singular: nodeoverlay
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A NodeOverlay changes the prices or the resources of some instance types.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which offerings change, and how.
            properties:
              capacity:
                additionalProperties:
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: >-
                  Extended resources that the nodes will report. An amount takes the place of any
                  that the type has.
                type: object
                x-kubernetes-validations:
                - message: cpu, memory, ephemeral-storage, pods come from the instance type
                  rule: self.all(x, !(x in ["cpu", "memory", "ephemeral-storage", "pods"]))
              price:
                description: Dollars an hour, in place of the list price.
                pattern: ^[0-9]+(\.[0-9]+)?$
                type: string
              priceAdjustment:
                description: "A change to the list price, with a sign: an amount such as -0.5, or a percentage such as +10%."
                pattern: ^([+-][0-9]*\.?[0-9]+|\+[0-9]*\.?[0-9]+%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$
                type: string
              requirements:
                description: >-
                  What an offering's labels must meet, with those of its type and its NodePool's
                  template. An empty list selects every offering.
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
                - message: operator NotIn needs at least one value
                  rule: "self.all(x, x.operator == 'NotIn' ? x.values.size() != 0 : true)"
              weight:
                description: >-
                  Of the overlays that select an offering, the heaviest counts. Without a weight,
                  an overlay is the lightest.
                format: int32
                maximum: 10000.0
                minimum: 1.0
                type: integer
            required:
            - requirements
            type: object
            x-kubernetes-validations:
            - message: cannot have both price and priceAdjustment
              rule: "!(has(self.price) && has(self.priceAdjustment))"
          status:
            description: Whether the overlay is applied.
            properties:
              conditions:
                description: Whether it is valid and free of conflicts, and if not, why.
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
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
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
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
