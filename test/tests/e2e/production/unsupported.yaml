apiVersion: v1
kind: Pod
metadata: {name: accelerated}
spec:
  resourceClaims: [{name: gpu, resourceClaimName: gpu}]
  containers: [{name: main, image: example.invalid/app}]
