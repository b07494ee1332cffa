apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnstream-sessions
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: sessions}
  template:
    metadata:
      labels: {app.kubernetes.io/component: sessions}
    spec:
      containers:
        - name: worker
          args: [worker, sessions]
          resources:
            requests: {cpu: "1", memory: 1536Mi}
            limits: {memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turnstream-sessions
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: sessions}
