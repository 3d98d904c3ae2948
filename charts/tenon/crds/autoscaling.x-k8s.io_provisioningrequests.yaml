---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    kind: ProvisioningRequest
    listKind: ProvisioningRequestList
    plural: provisioningrequests
    shortNames:
    - provreq
    - provreqs
    singular: provisioningrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Provisioned")].status
      name: Provisioned
      type: string
    - jsonPath: .status.conditions[?(@.type=="Provisioned")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failed")].status
      name: Failed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.provisioningClassName
      name: Class
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: "A ProvisioningRequest asks for room for a group of pods before they are created: for all, or for none."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The pods that need room together. It cannot be changed.
            properties:
              parameters:
                additionalProperties:
                  maxLength: 255
                  type: string
                description: Settings of the class, such as `noRetry` and `ValidUntilSeconds`.
                maxProperties: 100
                type: object
              podSets:
                description: Each kind of pod, and how many there will be.
                items:
                  description: Like pods.
                  properties:
                    count:
                      description: How many there will be.
                      format: int32
                      minimum: 1.0
                      type: integer
                    podTemplateRef:
                      description: What they look like.
                      properties:
                        name:
                          description: Its name.
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - count
                  - podTemplateRef
                  type: object
                maxItems: 32
                minItems: 1
                type: array
              provisioningClassName:
                description: "`best-effort-atomic-scale-up.autoscaling.x-k8s.io` launches the nodes that are missing, and `check-capacity.autoscaling.x-k8s.io` launches none. Tenon leaves any other class alone."
                maxLength: 253
                type: string
            required:
            - podSets
            - provisioningClassName
            type: object
            x-kubernetes-validations:
            - message: a ProvisioningRequest's spec cannot be changed
              rule: self == oldSelf
          status:
            description: How far the request has come.
            properties:
              conditions:
                description: "`Accepted`, `Provisioned`, `BookingExpired` and `Failed`."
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
              provisioningClassDetails:
                additionalProperties:
                  type: string
                description: What another class's controller has to say. Tenon writes nothing here.
                maxProperties: 64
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
    - jsonPath: .status.conditions[?(@.type=="Provisioned")].status
      name: Provisioned
      type: string
    - jsonPath: .status.conditions[?(@.type=="Provisioned")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failed")].status
      name: Failed
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.provisioningClassName
      name: Class
      priority: 1
      type: string
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: "A ProvisioningRequest asks for room for a group of pods before they are created: for all, or for none."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The pods that need room together. It cannot be changed.
            properties:
              parameters:
                additionalProperties:
                  maxLength: 255
                  type: string
                description: Settings of the class, such as `noRetry` and `ValidUntilSeconds`.
                maxProperties: 100
                type: object
              podSets:
                description: Each kind of pod, and how many there will be.
                items:
                  description: Like pods.
                  properties:
                    count:
                      description: How many there will be.
                      format: int32
                      minimum: 1.0
                      type: integer
                    podTemplateRef:
                      description: What they look like.
                      properties:
                        name:
                          description: Its name.
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - count
                  - podTemplateRef
                  type: object
                maxItems: 32
                minItems: 1
                type: array
              provisioningClassName:
                description: "`best-effort-atomic-scale-up.autoscaling.x-k8s.io` launches the nodes that are missing, and `check-capacity.autoscaling.x-k8s.io` launches none. Tenon leaves any other class alone."
                maxLength: 253
                type: string
            required:
            - podSets
            - provisioningClassName
            type: object
            x-kubernetes-validations:
            - message: a ProvisioningRequest's spec cannot be changed
              rule: self == oldSelf
          status:
            description: How far the request has come.
            properties:
              conditions:
                description: "`Accepted`, `Provisioned`, `BookingExpired` and `Failed`."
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
              provisioningClassDetails:
                additionalProperties:
                  type: string
                description: What another class's controller has to say. Tenon writes nothing here.
                maxProperties: 64
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
