apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-agent
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: log-agent}
  template:
    metadata:
      labels: {app: log-agent}
    spec:
      priorityClassName: system-node-critical
      containers:
      - name: agent
        image: example.com/log-agent:1
        resources:
          requests:
            cpu: 200m
            memory: 512Mi
