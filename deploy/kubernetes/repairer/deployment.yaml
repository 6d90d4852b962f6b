apiVersion: apps/v1
kind: Deployment
metadata:
  name: caveat-repairer
spec:
  # A second repairer would be safe, but would only repeat the work.
  replicas: 1
  strategy:
    type: Recreate
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: repairer
          image: caveat:0.1.0
          args: [repair, /bundles, --watch]
          env:
            - name: CAVEAT_RECORD
              valueFrom:
                secretKeyRef:
                  name: caveat
                  key: record
          resources:
            requests:
              cpu: 100m
              memory: 1Gi
            limits:
              cpu: "2"
              memory: 3Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: bundles
              mountPath: /bundles
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: bundles
          persistentVolumeClaim:
            claimName: caveat-bundles
        - name: tmp
          emptyDir: {}
