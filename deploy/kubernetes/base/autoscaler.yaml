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
          # Of the one core requested: small models are bound by Python, which uses no more than that.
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
