# Two servers that follow one database, with no volume. Clients connect to the Service, at canal:11111.
# Change the image, CANAL_SOURCE_ADDRESS, CANAL_SOURCE_USER and CANAL_CLUSTER_URL, and make the secret first:
#
#   kubectl create secret generic canal --from-literal=source-password=... --from-literal=cluster-password=... \
#       --from-literal=client-password=... --from-literal=admin-password=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: canal
  labels: { app: canal }
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app: canal }
  template:
    metadata:
      labels: { app: canal }
    spec:
      automountServiceAccountToken: false
      # For the Service `canal`, Kubernetes would set variables that begin with CANAL_, as canal's own settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: canal }
      containers:
        - name: canal
          # Built from packaging/Dockerfile.
          image: canal:0.1.0
          env:
            - { name: CANAL_OVERRIDE_FILES, value: "true" }
            - { name: CANAL_SOURCE_ADDRESS, value: "mysql:3306" }
            - { name: CANAL_SOURCE_USER, value: canal }
            - { name: CANAL_CLUSTER_URL, value: "mysql://canal_cluster@mysql:3306/canal_cluster" }
            - { name: CANAL_BIND, value: 0.0.0.0 }
            - { name: CANAL_LOG_FORMAT, value: json }
            - name: CANAL_REGISTER_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            - name: CANAL_SOURCE_PASSWORD
              valueFrom: { secretKeyRef: { name: canal, key: source-password } }
            - name: CANAL_CLUSTER_PASSWORD
              valueFrom: { secretKeyRef: { name: canal, key: cluster-password } }
            - name: CANAL_CLIENT_PASSWORD
              valueFrom: { secretKeyRef: { name: canal, key: client-password } }
            - name: CANAL_ADMIN_PASSWORD
              valueFrom: { secretKeyRef: { name: canal, key: admin-password } }
          ports:
            - { name: client, containerPort: 11111 }
            - { name: http, containerPort: 11112 }
          # The ports open only once each instance has found where in the binlog it starts.
          startupProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /health/live, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          # The standby is ready too, since it passes its clients on to the server that runs the instance.
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
            failureThreshold: 2
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: canal
  labels: { app: canal }
spec:
  selector: { app: canal }
  ports:
    - { name: client, port: 11111, targetPort: client }
    - { name: http, port: 11112, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: canal
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: canal }
