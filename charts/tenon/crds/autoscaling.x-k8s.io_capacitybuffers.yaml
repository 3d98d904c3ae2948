---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    categories:
    - autoscaling
    kind: CapacityBuffer
    listKind: CapacityBufferList
    plural: capacitybuffers
    shortNames:
    - cb
    singular: capacitybuffer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.conditions[?(@.type=="ReadyForProvisioning")].status
      name: Resolved
      type: string
    - jsonPath: .status.conditions[?(@.type=="Provisioning")].reason
      name: Room
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.podTemplateRef.name
      name: PodTemplate
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: >-
          A CapacityBuffer keeps room on nodes for pods that do not exist yet. Any real
          pod may take that room.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods to keep room for, and how many.
            properties:
              limits:
                additionalProperties:
                  pattern: >-
                    ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  x-kubernetes-int-or-string: true
                description: >-
                  The most that the pods' requests may add up to. Without `replicas` and
                  `percentage`, this sets their number.
                type: object
              percentage:
                description: The number of pods as a percentage of the workload's replicas, rounded up.
                format: int32
                minimum: 0.0
                type: integer
              podTemplateRef:
                description: The PodTemplate that describes the pods. It needs `replicas` or `limits`.
                properties:
                  name:
                    description: Its name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                default: buffer.x-k8s.io/active-capacity
                description: How the room is kept. Tenon keeps running nodes, whatever this says.
                type: string
              replicas:
                description: The number of pods. Beside `percentage`, the larger counts.
                format: int32
                minimum: 0.0
                type: integer
              scalableRef:
                description: The workload whose pods they would be, in place of a PodTemplate.
                properties:
                  apiGroup:
                    description: Its API group, which is `apps` if it is left out.
                    type: string
                  kind:
                    description: "`Deployment`, `StatefulSet` or `ReplicaSet`."
                    minLength: 1
                    type: string
                  name:
                    description: Its name.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
            x-kubernetes-validations:
            - message: podTemplateRef and scalableRef exclude each other
              rule: "!has(self.podTemplateRef) || !has(self.scalableRef)"
            - message: podTemplateRef needs replicas or limits beside it
              rule: "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)"
          status:
            description: What the buffer comes to, and whether it has its room.
            properties:
              conditions:
                description: "`ReadyForProvisioning`, `Provisioning` and `LimitedByQuotas`."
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
              podTemplateGeneration:
                description: Its generation.
                format: int64
                type: integer
              podTemplateRef:
                description: The PodTemplate that was read.
                properties:
                  name:
                    description: Its name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              provisioningStrategy:
                description: The strategy in the spec.
                type: string
              replicas:
                description: >-
                  The number of pods that room is wanted for, within `limits` and the namespace's
                  ResourceQuotas.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
