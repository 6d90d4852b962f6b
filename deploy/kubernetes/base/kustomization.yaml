apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - bundles.yaml
labels:
  - pairs:
      app.kubernetes.io/name: caveat
    includeSelectors: true
