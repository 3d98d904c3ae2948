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
  validations:
  # The API server itself keeps managedFields and generation.
  - message: Tenon may not change a pod's metadata
    reason: Forbidden
    expression: >-
      [[dyn(object.metadata), dyn(oldObject.metadata)], [dyn(oldObject.metadata), dyn(object.metadata)]].all(pair,
        pair[0].all(field, field in ['managedFields', 'generation'] || (field in pair[1] && pair[0][field] == pair[1][field])))
  - message: Tenon may change nothing in a pod's spec but its tolerations
    reason: Forbidden
    expression: >-
      [[dyn(object.spec), dyn(oldObject.spec)], [dyn(oldObject.spec), dyn(object.spec)]].all(pair,
        pair[0].all(field, field == 'tolerations' || (field in pair[1] && pair[0][field] == pair[1][field])))
  - message: Tenon may only append one toleration of tenon.sh/hold=UID:NoSchedule
    reason: Forbidden
    expression: >-
      size(variables.after) == size(variables.before) + 1 &&
      [variables.after[size(variables.before)]].all(t,
        has(t.key) && t.key == 'tenon.sh/hold' && has(t.operator) && t.operator == 'Equal' && has(t.value) &&
        has(t.effect) && t.effect == 'NoSchedule' && variables.after == variables.before + [t])
  - message: Tenon may give a pod three tolerations at most
    reason: Forbidden
    expression: size(variables.holds) <= 3
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
