# The tutorial's application: a page that names the pod which served it.
# It has what an application needs to lose no request while its machines are replaced.
apiVersion: apps/v1
kind: Deployment
metadata: {name: hello}
spec:
  replicas: 2 # One serves while the other is moved.
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        - name: hello
          # Any image will do. This one has PHP, and `sendan demo` has already loaded it.
          image: sendan.test/examples/wordpress:latest
          imagePullPolicy: IfNotPresent
          command: [php8.4, -S, "0.0.0.0:8080", /app/index.php]
          volumeMounts: [{name: app, mountPath: /app}]
          resources:
            requests: {cpu: 100m, memory: 32Mi} # A pod with no CPU request starves on a busy node.
          readinessProbe: # A new pod gets requests only once it answers.
            httpGet: {port: 8080}
            periodSeconds: 2
            timeoutSeconds: 5
          lifecycle: # An old pod serves on until the ingress has stopped sending it requests.
            preStop:
              sleep: {seconds: 5}
      volumes: [{name: app, configMap: {name: hello}}]
---
# A drain moves one pod at a time, and waits for it to be ready again.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hello}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: hello}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hello}
data:
  index.php: |
    <?php echo "Hello from ", gethostname(), "\n";
---
apiVersion: v1
kind: Service
metadata: {name: hello}
spec:
  selector: {app: hello}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: hello}
spec:
  rules:
    - host: hello.shop.default.sendan.test
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: hello, port: {number: 80}}}}
