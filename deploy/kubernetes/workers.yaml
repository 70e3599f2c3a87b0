# A worker's volume holds its rows, and the id by which it gets its partitions back after a restart.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: daypack-worker
spec:
  serviceName: daypack-worker
  replicas: 2
  podManagementPolicy: Parallel
  minReadySeconds: 15  # Ready means connected. This leaves time to take the partitions back.
  # An unused volume would keep users who are erased later.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}
  selector:
    matchLabels: &labels {app.kubernetes.io/name: daypack, app.kubernetes.io/component: worker}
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
        - name: worker
          image: daypack
          args: [worker, --host=0.0.0.0, --metrics-port=9100]
          envFrom:
            - configMapRef: {name: daypack}
            - secretRef: {name: daypack-kafka, optional: true}
          ports:
            - {name: metrics, containerPort: 9100}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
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
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: daypack-worker
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: daypack, app.kubernetes.io/component: worker}
  ports:
    - {name: metrics, port: 9100, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: daypack-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: daypack, app.kubernetes.io/component: worker}
