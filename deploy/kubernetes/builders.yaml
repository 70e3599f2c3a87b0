# A new builder copies the views from Kafka, and gets requests only once it has caught up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: daypack-builder
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: daypack, app.kubernetes.io/component: builder}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      # Otherwise a Service named daypack would set DAYPACK_PORT, which is one of the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: builder
          image: daypack
          args: [serve, --host=0.0.0.0, --port=8000]
          envFrom:
            - configMapRef: {name: daypack}
            - secretRef: {name: daypack-kafka, optional: true}
            - secretRef: {name: daypack-tokens}
          ports:
            - {name: http, containerPort: 8000}
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # Requests keep coming until every node has heard that the pod is going.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/daypack}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: data, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: daypack
spec:
  selector: {app.kubernetes.io/name: daypack, app.kubernetes.io/component: builder}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: daypack-builder
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: daypack, app.kubernetes.io/component: builder}
