---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: commitments.tenon.sh
spec:
  group: tenon.sh
  names:
    kind: Commitment
    listKind: CommitmentList
    plural: commitments
    singular: commitment
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .spec.dollarsPerHour
      name: Dollars
      type: string
    - jsonPath: .status.unusedDollarsPerHour
      name: Unused
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.end
      name: End
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Commitment declares this cluster's share of a Savings Plan or of Reserved
          Instances.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What has been paid for, and which instances it covers.
            properties:
              count:
                description: For Reserved Instances, their number.
                format: int64
                maximum: 1000000.0
                minimum: 1.0
                type: integer
              discount:
                description: For a plan, how far its rates are below list prices, such as 40%.
                pattern: ^[0-9]{1,2}(\.[0-9]{1,4})?%$
                type: string
              dollarsPerHour:
                description: What the whole share costs, used or not, as a decimal.
                maxLength: 32
                pattern: ^[0-9]+(\.[0-9]+)?$
                type: string
                x-kubernetes-validations:
                - message: must be a number of dollars from 0 to 100000
                  rule: double(self) <= 100000.0
              end:
                description: An RFC 3339 time, after which it covers and costs nothing.
                format: date-time
                type: string
              family:
                description: For an EC2 Instance Savings Plan, the instance family.
                maxLength: 63
                pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                type: string
              instanceType:
                description: For Reserved Instances, their type.
                maxLength: 63
                pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                type: string
              rates:
                additionalProperties:
                  maxLength: 32
                  pattern: ^([0-9]*[1-9][0-9]*(\.[0-9]+)?|[0-9]+\.[0-9]*[1-9][0-9]*)$
                  type: string
                description: >-
                  For a plan, its exact rates by instance type, in dollars an hour. Other types
                  have the discount, if there is one.
                maxProperties: 2000
                type: object
              type:
                description: ComputeSavingsPlan, EC2InstanceSavingsPlan or ReservedInstances.
                enum:
                - ComputeSavingsPlan
                - EC2InstanceSavingsPlan
                - ReservedInstances
                type: string
              zone:
                description: For Reserved Instances, their zone. Without one they are regional.
                maxLength: 63
                pattern: ^([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                type: string
            required:
            - dollarsPerHour
            - type
            type: object
            x-kubernetes-validations:
            - message: discount is only for ComputeSavingsPlan and EC2InstanceSavingsPlan
              rule: "!has(self.discount) || self.type in [\"ComputeSavingsPlan\", \"EC2InstanceSavingsPlan\"]"
            - message: rates is only for ComputeSavingsPlan and EC2InstanceSavingsPlan
              rule: "!has(self.rates) || self.type in [\"ComputeSavingsPlan\", \"EC2InstanceSavingsPlan\"]"
            - message: family is only for EC2InstanceSavingsPlan
              rule: "!has(self.family) || self.type in [\"EC2InstanceSavingsPlan\"]"
            - message: EC2InstanceSavingsPlan needs family
              rule: has(self.family) || !(self.type in ["EC2InstanceSavingsPlan"])
            - message: instanceType is only for ReservedInstances
              rule: "!has(self.instanceType) || self.type in [\"ReservedInstances\"]"
            - message: ReservedInstances needs instanceType
              rule: has(self.instanceType) || !(self.type in ["ReservedInstances"])
            - message: count is only for ReservedInstances
              rule: "!has(self.count) || self.type in [\"ReservedInstances\"]"
            - message: ReservedInstances needs count
              rule: has(self.count) || !(self.type in ["ReservedInstances"])
            - message: zone is only for ReservedInstances
              rule: "!has(self.zone) || self.type in [\"ReservedInstances\"]"
            - message: a Savings Plan needs discount, rates or both
              rule: >-
                self.type == "ReservedInstances" || has(self.discount) || (has(self.rates) &&
                size(self.rates) > 0)
          status:
            description: How much of the commitment the cluster's nodes use.
            properties:
              conditions:
                description: Whether the commitment counts, and if not, why.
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
              unusedDollarsPerHour:
                description: The part that covers none.
                type: string
              usedDollarsPerHour:
                description: The part of dollarsPerHour that covers nodes.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
