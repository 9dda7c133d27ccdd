# Two nodes, cut down from `kubectl get nodes -o yaml`.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: worker-1
    labels: {kubernetes.io/os: linux}
  status:
    allocatable: {cpu: "2", memory: 4Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: worker-2
    labels: {kubernetes.io/os: linux}
  status:
    allocatable: {cpu: "4", memory: 8Gi, pods: "110"}
