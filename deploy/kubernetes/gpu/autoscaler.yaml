apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: caveat
spec:
  # Each replica takes a whole GPU, and a rolling update one more.
  minReplicas: 1
  maxReplicas: 4
