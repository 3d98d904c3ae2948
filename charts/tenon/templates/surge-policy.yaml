{{- if and .Values.settings.surge (not .Values.settings.shadow) }}
{{- $account := include "tenon.serviceAccountName" . }}
{{- $name := printf "%s.%s.surge.tenon.sh" $account .Release.Namespace }}
# RBAC cannot narrow `patch` on a scale, which would let the controller scale any Deployment to 0. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments/scale]}
  matchConditions:
  - name: is-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $account }}'
  validations:
  - message: Tenon may scale a Deployment only from 1 replica to 2, or back
    reason: Forbidden
    expression: >-
      has(oldObject.spec.replicas) && has(object.spec.replicas) &&
      [oldObject.spec.replicas, object.spec.replicas] in [[1, 2], [2, 1]]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
