{{- define "tenon.name" -}}
{{ default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "tenon.fullname" -}}
{{- $name := include "tenon.name" . }}
{{- $generated := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- default $generated .Values.fullnameOverride | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "tenon.serviceAccountName" -}}
{{- if .Values.serviceAccount.create }}
{{- default (include "tenon.fullname" .) .Values.serviceAccount.name }}
{{- else }}
{{- required "serviceAccount.name must be set when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{- define "tenon.selectorLabels" -}}
app.kubernetes.io/name: {{ include "tenon.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* An object's metadata. Takes root, and optionally suffix, labels, annotations, name, namespace and clusterWide. */}}
{{- define "tenon.metadata" -}}
{{- $root := .root }}
{{- $labels := include "tenon.selectorLabels" $root | fromYaml }}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service }}
{{- $_ = set $labels "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") -}}
name: {{ default (print (include "tenon.fullname" $root) (default "" .suffix)) .name | quote }}
{{- if not .clusterWide }}
namespace: {{ default $root.Release.Namespace .namespace | quote }}
{{- end }}
labels: {{ merge $labels (default dict .labels) (default dict $root.Values.additionalLabels) | toJson }}
{{- with merge dict (default dict .annotations) (default dict $root.Values.additionalAnnotations) }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* "true" if controller.image.repository is that of Karpenter's values file, or a mirror of it. */}}
{{- define "tenon.namesKarpentersImage" -}}
{{- if hasSuffix "karpenter/controller" .Values.controller.image.repository }}true{{ end }}
{{- end }}

{{/* What Karpenter's values file says of the image counts as unset, or Karpenter would run under Tenon's name. */}}
{{- define "tenon.image" -}}
{{- $image := deepCopy .Values.controller.image }}
{{- if include "tenon.namesKarpentersImage" . }}
{{- $image = dict "repository" "tenon" }}
{{- end }}
{{- /* The digests and tags in the values of Karpenter v1.14.1 and v1.15.0. They remain if only the repository is set. */}}
{{- $tags := dict "sha256:ea731b0cd813add8b2947a76bfe861c38069d85922b01d0c1647d1466279b7fe" "1.13.0" }}
{{- $_ := set $tags "sha256:723130949e4cab989461ff07d1be4cd781d63515432494641b33c235f300ae23" "1.14.1" }}
{{- with get $tags (toString $image.digest) }}
{{- $image = omit $image "digest" (eq (toString $image.tag) . | ternary "tag" "") }}
{{- end }}
{{- $image.repository }}:{{ default .Chart.AppVersion $image.tag }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* A security context as JSON, less its empty maps. The API server refuses a profile that has no type. */}}
{{- define "tenon.securityContext" -}}
{{- $kept := dict }}
{{- range $field, $value := . }}
{{- if or $value (not (kindIs "map" $value)) }}{{ $_ := set $kept $field $value }}{{ end }}
{{- end }}
{{- toJson $kept }}
{{- end }}

{{/* Gives each term that has no labelSelector that of the release's pods. Takes root and terms, which it changes. */}}
{{- define "tenon.selectOwnPods" -}}
{{- $selector := dict "matchLabels" (include "tenon.selectorLabels" .root | fromYaml) }}
{{- range .terms }}
{{- $term := default . .podAffinityTerm }}
{{- if not (hasKey $term "labelSelector") }}{{ $_ := set $term "labelSelector" $selector }}{{ end }}
{{- end }}
{{- end }}

{{/* "true" if a switch is on, and otherwise nothing. A switch may be given as a text, and "false" is not empty. */}}
{{- define "tenon.isOn" -}}
{{- if eq (toString .) "true" }}true{{ end }}
{{- end }}

{{/* A map of gates as the value of a variable. A gate that is null keeps the controller's default. */}}
{{- define "tenon.gates" -}}
{{- $gates := list }}
{{- range $gate, $isOn := . }}
{{- if not (kindIs "invalid" $isOn) }}
{{- $gates = append $gates (printf "%s=%v" (regexReplaceAll "^dra([A-Z])" $gate "DRA${1}" | title) $isOn) }}
{{- end }}
{{- end }}
{{- join "," $gates }}
{{- end }}

{{/* Refuses settings that cannot work, and fills in those that follow from others. It changes its argument. */}}
{{- define "tenon.resolveSettings" -}}
{{- $aws := default dict .awsFeatureGates }}
{{- $_ := set . "awsFeatureGates" $aws }}
{{- if include "tenon.isOn" $aws.rebootForRepair }}
{{- fail "settings.awsFeatureGates.rebootForRepair is not supported: Tenon replaces an unhealthy node and never reboots it, so turn the gate off" }}
{{- end }}
{{- if and (include "tenon.isOn" .legacyNodeRepair) (include "tenon.isOn" (default dict .featureGates).terminateFirstRepair) }}
{{- fail "settings.legacyNodeRepair excludes settings.featureGates.terminateFirstRepair, which is only for budgeted repair" }}
{{- end }}
{{- if include "tenon.isOn" .enableDRA }}
{{- $implied := dict "ignoreDRARequests" .ignoreDRARequests "awsFeatureGates.draNVIDIAGPU" $aws.draNVIDIAGPU "awsFeatureGates.draEFA" $aws.draEFA }}
{{- range $name, $value := $implied }}
{{- if not (kindIs "invalid" $value) }}{{ fail (printf "settings.enableDRA decides settings.%s, so set only one of them" $name) }}{{ end }}
{{- end }}
{{- $_ = set $aws "draNVIDIAGPU" true }}
{{- $_ = set $aws "draEFA" true }}
{{- end }}
{{- if or (include "tenon.isOn" $aws.draNVIDIAGPU) (include "tenon.isOn" $aws.draEFA) }}
{{- $_ = set . "ignoreDRARequests" false }}
{{- end }}
{{- end }}

{{/* The container's variables, as JSON. */}}
{{- define "tenon.env" -}}
{{- $settings := .Values.settings | toJson | fromJson }}
{{- include "tenon.resolveSettings" $settings }}
{{- /* Karpenter's values file renders as it is. With no image of Tenon's nothing can run, and the notes ask for both. */}}
{{- if not (or $settings.clusterName (include "tenon.namesKarpentersImage" .)) }}
{{- fail "settings.clusterName is required" }}
{{- end }}
{{- $values := dict "LOG_LEVEL" .Values.logLevel "LOG_OUTPUT_PATHS" (join "," .Values.logOutputPaths) }}
{{- $_ := set $values "METRICS_PORT" .Values.controller.metrics.port }}
{{- $_ = set $values "HEALTH_PROBE_PORT" .Values.controller.healthProbe.port }}
{{- $_ = set $values "LEADER_ELECTION_NAMESPACE" .Release.Namespace }}
{{- $namespaces := append (default list $settings.karpenterNamespaces) .Release.Namespace }}
{{- $_ = set $values "KARPENTER_NAMESPACES" (uniq $namespaces | join ",") }}
{{- $_ = set $values "HOLD_OWNERS" (default list $settings.holdOwners | join ",") }}
{{- $_ = set $values "FEATURE_GATES" (include "tenon.gates" $settings.featureGates) }}
{{- $_ = set $values "AWS_FEATURE_GATES" (include "tenon.gates" $settings.awsFeatureGates) }}

{{- $irregular := dict "reservedENIs" "RESERVED_ENIS" }}
{{- range $setting, $value := omit $settings "featureGates" "awsFeatureGates" "karpenterNamespaces" "holdOwners" "enableDRA" "surge" }}
{{- $_ = set $values (default (snakecase $setting | upper) (get $irregular $setting)) $value }}
{{- end }}

{{- $env := default list .Values.controller.env }}
{{- range $env }}{{ $_ = unset $values .name }}{{ end }}
{{- $given := list }}
{{- range $name, $value := $values }}
{{- if not (or (kindIs "invalid" $value) (eq (toString $value) "")) }}
{{- /* toString would write a large number with an exponent. */}}
{{- $given = append $given (dict "name" $name "value" (kindIs "string" $value | ternary $value (toJson $value))) }}
{{- end }}
{{- end }}
{{- concat $given $env | toJson }}
{{- end }}

{{/* Not empty if the controller appends tolerations to pods. */}}
{{- define "tenon.steersPods" -}}
{{- if ne (toString .Values.settings.hold) "off" }}true{{ end }}
{{- end }}

{{/* Not empty if it writes their deletion cost. */}}
{{- define "tenon.managesDeletionCosts" -}}
{{- if has "PodDeletionCostManagement=true" (include "tenon.gates" .Values.settings.featureGates | splitList ",") }}true{{ end }}
{{- end }}

{{/* Not empty if it gets the right to patch pods, and with it the policy that narrows that right. */}}
{{- define "tenon.patchesPods" -}}
{{- if and (or (include "tenon.steersPods" .) (include "tenon.managesDeletionCosts" .)) (not .Values.settings.shadow) }}true{{ end }}
{{- end }}
