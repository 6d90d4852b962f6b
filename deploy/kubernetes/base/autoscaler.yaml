apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: caveat
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: caveat
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          # Of the cores requested, all of which the workers use under load.
          averageUtilization: 70
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: caveat
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: caveat
