apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnstream-archive
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: archive}
  template:
    metadata:
      labels: {app.kubernetes.io/component: archive}
    spec:
      containers:
        - name: worker
          args: [worker, archive]
          resources:
            requests: {cpu: 250m, memory: 768Mi}
            limits: {memory: 2Gi}
