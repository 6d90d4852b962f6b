apiVersion: apps/v1
kind: Deployment
metadata:
  name: caveat
spec:
  template:
    spec:
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: caveat
          args: [serve, /opt/caveat/shipped, /bundles, --device, cuda]
          resources:
            # CUDA's and cuDNN's libraries take host memory too.
            requests:
              memory: 4Gi
            limits:
              memory: 6Gi
              nvidia.com/gpu: 1
