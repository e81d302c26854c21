# Headless, because shards are not interchangeable: clients name one, as softsensor-0.softsensor.
apiVersion: v1
kind: Service
metadata:
  name: softsensor
  labels: {app.kubernetes.io/name: softsensor}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: softsensor}
  ports:
    - {name: frames, port: 5550}
    - {name: predictions, port: 5551}
    - {name: control, port: 5552}
    - {name: probes, port: 8551}
