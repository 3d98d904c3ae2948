- rule: a request gets the devices that its pods would claim
  args: &on [--feature-gates, CapacityBuffer=true, --ignore-dra-requests=false]
  given:
    types: &types
      plain: {cpu: 16, price: 0.1}
      single:
        cpu: 16
        price: 1
        with: {devices: [&small {driver: gpu.example.com, count: 1, capacity: {memory: 16Gi}}]}
      quad:
        cpu: 16
        price: 3
        with: {devices: [&large {driver: gpu.example.com, count: 4, capacity: {memory: 80Gi}}]}
    templates: &one {one: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}
    objects:
    - &claiming
      apiVersion: v1
      kind: PodTemplate
      metadata: {name: shape}
      template:
        metadata: {labels: {app: shape}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 3}}}]
          resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]
    - &five
      apiVersion: autoscaling.x-k8s.io/v1
      kind: ProvisioningRequest
      metadata: {name: train}
      spec:
        provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
        podSets: [{podTemplateRef: {name: shape}, count: 5}]
  expect: {launch: [{type: quad}, {type: single}]}

- rule: a buffer takes a node's free devices, and not those of its pods
  args: *on
  given:
    types: *types
    templates: *one
    nodes: {old: {zone: east, cpu: 16, devices: [*large], runs: {early: {replicas: 3, uses: [one]}}}}
    objects:
    - *claiming
    - &spare
      apiVersion: autoscaling.x-k8s.io/v1beta1
      kind: CapacityBuffer
      metadata: {name: spare}
      spec: {podTemplateRef: {name: shape}, replicas: 2}
  expect: {launch: [{type: single}]}

- rule: placeholders take the later alternative where a node has it free, and the first on new nodes
  args: *on
  given:
    types: *types
    templates:
      one:
        requests:
        - name: a
          firstAvailable:
          - name: best
            deviceClassName: gpu
            selectors: [{cel: {expression: "device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('40Gi'))"}}]
          - {name: next, deviceClassName: gpu}
    nodes: {old: {zone: east, cpu: 16, devices: [*small]}}
    objects: [*claiming, *five]
  expect: {launch: [{type: quad}]}

- rule: placeholders that name one resource claim share a node and its device
  args: *on
  given:
    types: *types
    templates: *one
    objects:
    - apiVersion: resource.k8s.io/v1
      kind: ResourceClaim
      metadata: {name: shared}
      spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}
    - apiVersion: v1
      kind: PodTemplate
      metadata: {name: shape}
      template:
        metadata: {labels: {app: shape}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 3}}}]
          resourceClaims: [{name: gpu, resourceClaimName: shared}]
    - *five
  expect: {launch: [{type: single}]}

- rule: a quota on a device class bounds a buffer
  args: *on
  given:
    types: *types
    templates: *one
    objects:
    - *claiming
    - *spare
    - {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {gpu.deviceclass.resource.k8s.io/devices: 1}}}
  expect: {launch: [{type: single}]}

- rule: consolidation keeps the devices of a buffer
  args: [--feature-gates, CapacityBuffer=true, --ignore-dra-requests=false, --consolidate]
  given:
    types: *types
    templates: *one
    nodes:
      a: {zone: east, cpu: 16, pool: main, labels: {$type: plain}}
      b: {zone: east, cpu: 16, pool: main, labels: {$type: single}, devices: [*small]}
      c: {zone: east, cpu: 16, pool: main, labels: {$type: single}, devices: [*small]}
    objects: [*claiming, *spare]
  expect: {remove: [a]}

- rule: a GPU that a pod claims is not free for a placeholder that requests one
  args: *on
  given:
    types:
      both:
        cpu: 16
        price: 1
        with: {allocatable: {nvidia.com/gpu: 1}, devices: [{driver: gpu.nvidia.com, count: 1}]}
    templates: {one: {requests: [{name: a, exactly: {deviceClassName: any}}]}}
    pending: {train: {uses: [one]}}
    objects:
    - {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: any}, spec: {}}
    - apiVersion: v1
      kind: PodTemplate
      metadata: {name: shape}
      template:
        metadata: {labels: {app: shape}}
        spec:
          containers: [{name: main, resources: {limits: {nvidia.com/gpu: 1}}}]
    - apiVersion: autoscaling.x-k8s.io/v1
      kind: ProvisioningRequest
      metadata: {name: train}
      spec:
        provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
        podSets: [{podTemplateRef: {name: shape}, count: 1}]
  expect: {launch: [{pods: 1}, {pods: 0}]}

- rule: placeholders that share a volume for one node share that node
  given:
    types: &sizes {medium: {cpu: 4, price: 0.3}, large: {cpu: 8, price: 0.9}}
    claims: {uploads: {}}
    objects:
    - &mounting
      apiVersion: v1
      kind: PodTemplate
      metadata: {name: shape}
      template:
        metadata: {labels: {app: shape}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 3}}}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]
    - &two
      apiVersion: autoscaling.x-k8s.io/v1
      kind: ProvisioningRequest
      metadata: {name: train}
      spec:
        provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io
        podSets: [{podTemplateRef: {name: shape}, count: 2}]
  expect: {launch: [{type: large}]}

- rule: placeholders that share a volume do not begin on a node that cannot hold them all
  given:
    types: *sizes
    claims: {uploads: {}}
    nodes: {old: {zone: east, cpu: 4}}
    objects: [*mounting, *two]
  expect: {launch: [{type: large}]}

- rule: a buffer leaves out the claims that a PodTemplate names
  args: *on
  given: {types: *sizes, claims: {uploads: {}}, objects: [*mounting, *spare]}
  expect: {launch: [{times: 2, type: medium}]}

- rule: a placeholder's ephemeral volume follows its StorageClass
  given:
    types: *sizes
    storageClasses: {fast: [[north]]}
    nodes: {old: {zone: east, cpu: 16}}
    objects:
    - &scratch
      apiVersion: v1
      kind: PodTemplate
      metadata: {name: shape}
      template:
        metadata: {labels: {app: shape}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 3}}}]
          volumes:
          - name: scratch
            ephemeral: {volumeClaimTemplate: {spec: {storageClassName: fast, accessModes: [ReadWriteOnce]}}}
    - *two
  expect: {launch: [{times: 2, type: medium, zone: north}]}

- rule: each placeholder's ephemeral volume counts against the attach limit
  args: *on
  given:
    types: {only: {cpu: 8, price: 0.5, with: {volumeLimits: {disk.example.com: 1}}}}
    storageClasses: {fast: []}
    objects: [*scratch, *spare]
  expect: {launch: [{times: 2}]}

- rule: an ephemeral volume that is made at once does not stop a request
  given:
    types: *sizes
    objects:
    - *scratch
    - *two
    - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: disk.example.com}
  expect: {launch: [{times: 2}]}

- rule: a buffer of a StatefulSet keeps room where its claim templates allow
  args: *on
  given:
    types: {medium: {cpu: 4, price: 0.3}}
    storageClasses: {fast: [[north]]}
    pending: {db: {cpu: 3, disk: fast}}
    objects:
    - apiVersion: autoscaling.x-k8s.io/v1beta1
      kind: CapacityBuffer
      metadata: {name: spare}
      spec: {scalableRef: {kind: StatefulSet, name: db}, replicas: 1}
  expect: {launch: [{times: 2, zone: north}]}

- rule: a buffer whose pods attract each other does not stay on a node that cannot hold them all
  args: *on
  given:
    types: *sizes
    nodes: {old: {zone: east, cpu: 4}}
    objects:
    - &attracting
      apiVersion: v1
      kind: PodTemplate
      metadata: {name: shape}
      template:
        metadata: {labels: {app: shape}}
        spec:
          containers: [{name: main, resources: {requests: {cpu: 3}}}]
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: $host, labelSelector: {matchLabels: {app: shape}}}]
    - *spare
  expect: {launch: [{type: large}]}

- rule: a buffer whose pods attract each other takes a node that holds them all before it buys one
  args: *on
  given:
    types: *sizes
    nodes: {a: {zone: east, cpu: 4}, b: {zone: east, cpu: 8}, c: {zone: east, cpu: 4}}
    objects: [*attracting, *spare]
  expect: {launch: []}
