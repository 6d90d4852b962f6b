apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: caveat
spec:
  # The rules and the dashboard look for job="caveat".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: caveat
  endpoints:
    - port: http
      interval: 15s
