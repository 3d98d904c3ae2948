apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tenon.metadata" (dict "root" .) | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tenon.selectorLabels" . | nindent 6 }}
