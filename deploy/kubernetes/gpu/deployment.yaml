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
            # It takes several workers to feed a GPU. CUDA's and cuDNN's libraries take host memory too.
            requests:
              cpu: "6"
              memory: 6Gi
            limits:
              cpu: "8"
              memory: 8Gi
              nvidia.com/gpu: 1
