# What a typical service's pod has besides its requests and rules, once the API server and a kubelet have added theirs.
metadata:
  creationTimestamp: "2026-01-01T00:00:00Z"
  resourceVersion: "1840277315"
  labels:
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/part-of: storefront
    app.kubernetes.io/version: 2.41.7
    helm.sh/chart: service-5.12.0
    pod-template-hash: 6d9f7c58b4
  annotations:
    checksum/config: 7be1f0c2a9d84e35b6c7d0f1a2e3948576a0b1c2d3e4f5061728394a5b6c7d8e
    kubectl.kubernetes.io/default-container: app
    kubectl.kubernetes.io/restartedAt: "2026-01-01T00:00:00Z"
    prometheus.io/port: "9090"
    prometheus.io/scrape: "true"
spec:
  containers:
  - &container
    name: app
    image: registry.example.com/storefront/service:2.41.7
    imagePullPolicy: IfNotPresent
    args: [--config=/etc/service/config.yaml, --listen=:8080, --metrics=:9090, --log-format=json]
    env:
    - {name: POD_NAME, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
    - {name: POD_IP, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}}
    - {name: DATABASE_URL, value: "postgres://orders.databases.svc.cluster.local:5432/orders?sslmode=verify-full"}
    - {name: DATABASE_PASSWORD, valueFrom: {secretKeyRef: {name: database, key: password}}}
    - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.monitoring.svc.cluster.local:4317"}
    - {name: OTEL_RESOURCE_ATTRIBUTES, value: "deployment.environment=production,service.version=2.41.7"}
    - {name: AWS_REGION, value: us-east-1}
    - {name: AWS_ROLE_ARN, value: "arn:aws:iam::111122223333:role/storefront-production"}
    - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /var/run/secrets/eks.amazonaws.com/serviceaccount/token}
    ports: [{name: http, containerPort: 8080, protocol: TCP}, {name: metrics, containerPort: 9090, protocol: TCP}]
    livenessProbe: &probe
      {httpGet: {path: /healthz, port: http, scheme: HTTP}, failureThreshold: 3, periodSeconds: 10, timeoutSeconds: 1}
    readinessProbe: *probe
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, readOnlyRootFilesystem: true}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts:
    - {name: config, mountPath: /etc/service, readOnly: true}
    - {name: scratch, mountPath: /tmp}
    - {name: kube-api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  - {<<: *container, name: proxy, image: "registry.example.com/mesh/proxy:1.29.3"}
  dnsPolicy: ClusterFirst
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {fsGroup: 1000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  serviceAccountName: storefront
  terminationGracePeriodSeconds: 30
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  volumes:
  - {name: config, configMap: {name: storefront, defaultMode: 420}}
  - {name: scratch, emptyDir: {}}
  # The API server gives each pod's a name of its own.
  - name: kube-api-access
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
status:
  phase: Running
  qosClass: Burstable
  startTime: "2026-01-01T00:00:01Z"
  hostIP: 10.0.41.17
  podIP: 10.0.44.203
  podIPs: [{ip: 10.0.44.203}]
  conditions:
  - &condition {type: PodScheduled, status: "True", lastTransitionTime: "2026-01-01T00:00:09Z"}
  - {<<: *condition, type: PodReadyToStartContainers}
  - {<<: *condition, type: Initialized}
  - {<<: *condition, type: ContainersReady}
  - {<<: *condition, type: Ready}
  containerStatuses:
  - &status
    name: app
    containerID: containerd://3c1f9a7e5b2d48c6a0e9f8d7c6b5a4938271605f4e3d2c1b0a99887766554433
    image: registry.example.com/storefront/service:2.41.7
    imageID: registry.example.com/storefront/service@sha256:9d8c7b6a5f4e3d2c1b0a99887766554433221100ffeeddccbbaa012345678901
    ready: true
    restartCount: 0
    started: true
    state: {running: {startedAt: "2026-01-01T00:00:07Z"}}
  - {<<: *status, name: proxy}
