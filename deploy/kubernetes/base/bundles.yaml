apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: caveat-bundles
spec:
  # Replicas on several nodes read it while you write to it, so it needs a shared file system such as NFS.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 5Gi
