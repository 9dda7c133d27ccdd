# Their pods, cut down from `kubectl get pods -A -o yaml`.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {namespace: shop, name: checkout}
  spec:
    nodeName: worker-1
    priority: 1000
    containers:
    - name: main
      resources:
        requests: {cpu: 500m, memory: 1Gi}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: batch, name: report}
  spec:
    nodeName: worker-1
    priority: 0
    containers:
    - name: main
      resources:
        limits: {cpu: 1, memory: 2Gi}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: kube-system, name: coredns}
  spec:
    nodeName: worker-1
    priority: 2000000000
    containers:
    - name: main
      resources:
        requests: {cpu: 100m, memory: 768Mi}
  status: {phase: Running}
- apiVersion: v1
  kind: Pod
  metadata: {namespace: shop, name: catalog}
  spec:
    nodeName: worker-2
    priority: 1000
    containers:
    - name: main
      resources:
        requests: {cpu: 1, memory: 2Gi}
  status: {phase: Running}
