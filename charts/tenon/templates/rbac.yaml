{{- $name := include "tenon.fullname" . }}
{{- $servesRequests := not (include "tenon.isOn" .Values.settings.ignoreProvisioningRequests) }}
{{- $subject := dict "kind" "ServiceAccount" "name" (include "tenon.serviceAccountName" .) "namespace" .Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "tenon.metadata" (dict "root" . "clusterWide" true) | nindent 2 }}
rules:
{{- if .Values.settings.shadow }}
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims]
  verbs: [get, list, watch]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [list, watch]
{{- else }}
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [get, list, watch, patch]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [karpenter.sh]
  resources: [nodepools/status, nodeclaims/status, nodeoverlays/status]
  verbs: [patch]
- apiGroups: [tenon.sh]
  resources: [commitments/status]
  verbs: [patch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacityquotas/status, capacitybuffers/status{{ if $servesRequests }}, provisioningrequests/status{{ end }}]
  verbs: [patch]
# An owner reference that blocks deletion needs this, where admission checks it.
- apiGroups: [karpenter.sh]
  resources: [nodepools/finalizers, nodeclaims/finalizers]
  verbs: [update]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [get, list, watch, patch]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, delete{{ if include "tenon.patchesPods" . }}, patch{{ end }}]
- apiGroups: [""]
  resources: [pods/eviction, events]
  verbs: [create]
{{- if .Values.settings.surge }}
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments/scale]
  verbs: [patch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list]
{{- end }}
{{- end }}
- apiGroups: [karpenter.sh]
  resources: [nodeoverlays]
  verbs: [list, watch]
- apiGroups: [tenon.sh]
  resources: [commitments]
  verbs: [list, watch]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacityquotas, capacitybuffers{{ if $servesRequests }}, provisioningrequests{{ end }}]
  verbs: [list, watch]
# The next four rules are used only once a buffer or a request exists.
- apiGroups: [""]
  resources: [podtemplates, resourcequotas, limitranges]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [namespaces, persistentvolumes, persistentvolumeclaims, services]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, replicasets, statefulsets]
  verbs: [list, watch]
# A move asks a workload whether it has been scaled down before it takes a missing pod for lost.
- apiGroups: [apps]
  resources: [replicasets, statefulsets]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
  verbs: [list, watch]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [nodepools.karpenter.sh, nodeclaims.karpenter.sh]
  verbs: [get]
{{- range .Values.additionalClusterRoleRules }}
- {{ toJson . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "tenon.metadata" (dict "root" . "clusterWide" true) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: [{{ toJson $subject }}]
{{- if not .Values.settings.shadow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tenon.metadata" (dict "root" .) | nindent 2 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ default "karpenter-leader-election" .Values.settings.leaderElectionName | quote }}]
  verbs: [get, update]
# RBAC cannot limit a creation to one name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
# The history. Its pages are created by server-side apply, which RBAC can limit to names.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames:
  {{- range until 32 }}
  - tenon-history-{{ . }}
  {{- end }}
  verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tenon.metadata" (dict "root" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: [{{ toJson $subject }}]
{{- end }}
---
# New nodes are told the address of the cluster's DNS.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "tenon.metadata" (dict "root" . "suffix" "-dns" "namespace" "kube-system") | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [services]
  resourceNames: [kube-dns]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "tenon.metadata" (dict "root" . "suffix" "-dns" "namespace" "kube-system") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ print $name "-dns" | quote }}}
subjects: [{{ toJson $subject }}]
