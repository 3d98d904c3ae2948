{{- if include "tenon.patchesPods" . }}
{{- $account := include "tenon.serviceAccountName" . }}
{{- $name := printf "%s.%s.hold.tenon.sh" $account .Release.Namespace }}
# RBAC cannot narrow `patch` on pods, which would let the controller change any pod's image. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
  - name: is-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  variables:
  - name: before
    expression: "has(oldObject.spec.tolerations) ? oldObject.spec.tolerations : []"
  - name: after
    expression: "has(object.spec.tolerations) ? object.spec.tolerations : []"
  - name: holds
    expression: variables.after.filter(t, has(t.key) && t.key == 'tenon.sh/hold')
  - name: cost
    expression: "'controller.kubernetes.io/pod-deletion-cost'"
  - name: annotations
    expression: "[dyn(oldObject.metadata), dyn(object.metadata)].map(m, has(m.annotations) ? m.annotations : {})"
  - name: costs
    expression: "variables.annotations.map(a, variables.cost in a ? a[variables.cost] : '')"
  # A patch either changes the deletion cost, which takes the gate PodDeletionCostManagement, or appends a toleration.
  - name: changesCost
    expression: {{ include "tenon.managesDeletionCosts" . | empty | ternary "false" "variables.costs[0] != variables.costs[1]" | quote }}
  validations:
  # The API server itself keeps managedFields and generation.
  - message: Tenon may not change a pod's metadata
    reason: Forbidden
    expression: >-
      [[dyn(object.metadata), dyn(oldObject.metadata)], [dyn(oldObject.metadata), dyn(object.metadata)]].all(pair,
        pair[0].all(field, field in ['managedFields', 'generation'] || (field == 'annotations' && variables.changesCost) ||
          (field in pair[1] && pair[0][field] == pair[1][field])))
  - message: Tenon may change nothing in a pod's spec but its tolerations
    reason: Forbidden
    expression: >-
      [[dyn(object.spec), dyn(oldObject.spec)], [dyn(oldObject.spec), dyn(object.spec)]].all(pair,
        pair[0].all(field, field == 'tolerations' || (field in pair[1] && pair[0][field] == pair[1][field])))
  - message: Tenon may only add or remove its own deletion cost of -83666, and change nothing else with it
    reason: Forbidden
    expression: >-
      !variables.changesCost || (variables.costs.all(cost, cost in ['', '-83666']) && variables.after == variables.before &&
        [[variables.annotations[0], variables.annotations[1]], [variables.annotations[1], variables.annotations[0]]].all(pair,
          pair[0].all(key, key == variables.cost || (key in pair[1] && pair[0][key] == pair[1][key]))))
  {{- if include "tenon.steersPods" . }}
  - message: Tenon may only append one toleration of tenon.sh/hold=UID:NoSchedule
    reason: Forbidden
    expression: >-
      variables.changesCost || size(variables.after) == size(variables.before) + 1 &&
      [variables.after[size(variables.before)]].all(t,
        has(t.key) && t.key == 'tenon.sh/hold' && has(t.operator) && t.operator == 'Equal' && has(t.value) &&
        has(t.effect) && t.effect == 'NoSchedule' && variables.after == variables.before + [t])
  - message: Tenon may give a pod three tolerations at most
    reason: Forbidden
    expression: variables.changesCost || size(variables.holds) <= 3
  {{- else }}
  - message: Tenon may change nothing in a pod but its deletion cost
    reason: Forbidden
    expression: variables.changesCost
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
