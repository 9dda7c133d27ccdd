# A pod leaks 40Mi a second on a node with the kubelet's default thresholds.
#   jettison simulate leak.yaml
#   jettison simulate leak.yaml --eviction-hard 'memory.available<500Mi' --html leak.html
kind: Scenario
duration: 90s
node:
  capacity: {memory: 4Gi}
  system: {memory: 500Mi}
pods:
  - name: database
    priority: 1000
    requests: {memory: 2Gi}
    usage: {memory: 1900Mi}
  - name: metrics
    requests: {memory: 256Mi}
    usage: {memory: 200Mi}
  - name: importer
    requests: {memory: 128Mi}
    start: 10s
    usage:
      memory: {10s: 100Mi, 90s: 3300Mi}
