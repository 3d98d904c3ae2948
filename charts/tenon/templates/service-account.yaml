{{- if .Values.serviceAccount.create }}
{{- $name := include "tenon.serviceAccountName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "tenon.metadata" (dict "root" . "name" $name "annotations" .Values.serviceAccount.annotations) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
