# Each pod is a shard, with its own configuration file and its own volume of state.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: softsensor
spec:
  serviceName: softsensor
  replicas: 1
  podManagementPolicy: Parallel  # so that one shard which cannot start holds up no other
  selector:
    matchLabels: {app.kubernetes.io/name: softsensor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: softsensor}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runtime
          image: softsensor
          args: [run, /etc/softsensor/shards/$(SHARD).toml]
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: frames, containerPort: 5550}
            - {name: predictions, containerPort: 5551}
            - {name: control, containerPort: 5552}
            - {name: probes, containerPort: 8551}
          # All three ask /livez. /healthz fails for want of frames, which no restart would bring.
          startupProbe:
            httpGet: {path: /livez, port: probes}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          # No limit on the processor: a retrain would use it up, and throttle the predictions too.
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/softsensor}
            - {name: cache, mountPath: /var/cache/softsensor}
            - {name: scratch, mountPath: /tmp}
            - {name: shards, mountPath: /etc/softsensor/shards, readOnly: true}
            - {name: keys, mountPath: /etc/softsensor/keys, readOnly: true}
            - {name: bundles, mountPath: /etc/softsensor/bundles, readOnly: true}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - name: shards
          configMap: {name: softsensor}
        - name: keys
          secret: {secretName: softsensor-keys, defaultMode: 288}  # 0440
        - name: bundles
          persistentVolumeClaim: {claimName: softsensor-bundles, readOnly: true}
  volumeClaimTemplates:
    # Use a block volume. SQLite's log does not work on a network file system.
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
