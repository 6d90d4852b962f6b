# For a cluster that runs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service-monitor.yaml
  - rules.yaml
labels:
  - pairs:
      app.kubernetes.io/name: caveat
