apiVersion: v1
kind: Service
metadata:
  {{- include "tenon.metadata" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  ports:
  - {name: http-metrics, port: {{ .Values.controller.metrics.port }}, targetPort: http-metrics, protocol: TCP}
  selector:
    {{- include "tenon.selectorLabels" . | nindent 4 }}
