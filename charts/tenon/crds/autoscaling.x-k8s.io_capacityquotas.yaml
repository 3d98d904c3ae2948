---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacityquotas.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    kind: CapacityQuota
    listKind: CapacityQuotaList
    plural: capacityquotas
    shortNames:
    - cq
    singular: capacityquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.used.resources.nodes
      name: Nodes
      type: string
    - jsonPath: .status.used.resources.cpu
      name: CPU
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciled")].status
      name: Reconciled
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.used.resources.memory
      name: Memory
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A CapacityQuota caps the nodes that it selects, whichever pool they are in. It
          never removes a node.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which Nodes count, and the most that they may add up to.
            properties:
              limits:
                description: The most that those Nodes may add up to.
                properties:
                  resources:
                    additionalProperties:
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: Whole amounts of capacity, by resource. `nodes` caps their number.
                    maxProperties: 20
                    type: object
                    x-kubernetes-validations:
                    - message: a resource's name is too long
                      rule: self.all(x, size(x) <= 63)
                    - message: each limit must be a whole number that is not negative
                      rule: "self.all(x, type(self[x]) == int ? self[x] >= 0 : (!self[x].startsWith('-') && quantity(self[x]).isInteger()))"
                required:
                - resources
                type: object
              selector:
                description: The labels of the Nodes that count. Without it, all do.
                properties:
                  matchExpressions:
                    description: Conditions that must all hold.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label is compared with the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: A list for In and NotIn, and otherwise nothing.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
            required:
            - limits
            type: object
          status:
            description: How full the quota is.
            properties:
              conditions:
                description: Whether the quota can be read, and if not, why.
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
              observedGeneration:
                description: The generation that was counted.
                format: int64
                type: integer
              used:
                description: What the selected Nodes add up to.
                properties:
                  resources:
                    additionalProperties:
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: The amount of each resource that has a limit.
                    type: object
                required:
                - resources
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.used.resources.nodes
      name: Nodes
      type: string
    - jsonPath: .status.used.resources.cpu
      name: CPU
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciled")].status
      name: Reconciled
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.used.resources.memory
      name: Memory
      priority: 1
      type: string
    deprecated: true
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A CapacityQuota caps the nodes that it selects, whichever pool they are in. It
          never removes a node.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which Nodes count, and the most that they may add up to.
            properties:
              limits:
                description: The most that those Nodes may add up to.
                properties:
                  resources:
                    additionalProperties:
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: Whole amounts of capacity, by resource. `nodes` caps their number.
                    maxProperties: 20
                    type: object
                    x-kubernetes-validations:
                    - message: a resource's name is too long
                      rule: self.all(x, size(x) <= 63)
                    - message: each limit must be a whole number that is not negative
                      rule: "self.all(x, type(self[x]) == int ? self[x] >= 0 : (!self[x].startsWith('-') && quantity(self[x]).isInteger()))"
                required:
                - resources
                type: object
              selector:
                description: The labels of the Nodes that count. Without it, all do.
                properties:
                  matchExpressions:
                    description: Conditions that must all hold.
                    items:
                      description: A condition on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: How the label is compared with the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: A list for In and NotIn, and otherwise nothing.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
            required:
            - limits
            type: object
          status:
            description: How full the quota is.
            properties:
              conditions:
                description: Whether the quota can be read, and if not, why.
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
              observedGeneration:
                description: The generation that was counted.
                format: int64
                type: integer
              used:
                description: What the selected Nodes add up to.
                properties:
                  resources:
                    additionalProperties:
                      pattern: >-
                        ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: The amount of each resource that has a limit.
                    type: object
                required:
                - resources
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
