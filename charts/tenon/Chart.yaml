apiVersion: v2
name: tenon
description: A Kubernetes node autoscaler that serves Karpenter's APIs
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy became stable in 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [autoscaling, karpenter, nodes]
