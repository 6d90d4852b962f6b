apiVersion: apps/v1
kind: Deployment
metadata:
  name: caveat
spec:
  # The autoscaler owns the number of replicas.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    spec:
      automountServiceAccountToken: false
      # A Service named caveat would otherwise put CAVEAT_* variables of its own among the settings.
      enableServiceLinks: false
      # The pause before SIGTERM, a request's deadline of 30 s, 10 s for the record's last write, and a margin.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: caveat
          # No image is published: push your own, and name it in a kustomization. See docs/guides/deploy.md.
          image: caveat:0.1.0
          args: [serve, /opt/caveat/shipped, /bundles]
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: CAVEAT_API_KEY
              valueFrom:
                secretKeyRef:
                  name: caveat
                  key: api-key
                  optional: true
            # A postgresql:// URL. Without it nothing is recorded.
            - name: CAVEAT_RECORD
              valueFrom:
                secretKeyRef:
                  name: caveat
                  key: record
                  optional: true
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              # The service starts a worker for each of these cores, as far as the memory allows.
              cpu: "2"
              memory: 3Gi
          startupProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet:
              path: /health/ready
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /health/live
              port: http
            timeoutSeconds: 5
          lifecycle:
            # Traffic keeps coming until every node has heard that the pod is going.
            preStop:
              sleep:
                seconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: bundles
              mountPath: /bundles
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: bundles
          persistentVolumeClaim:
            claimName: caveat-bundles
            readOnly: true
        - name: tmp
          emptyDir: {}
