apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnstream-enrich
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: enrich}
  template:
    metadata:
      labels: {app.kubernetes.io/component: enrich}
    spec:
      containers:
        - name: worker
          args: [worker, enrich]
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef: {name: anthropic, key: api-key, optional: true}
