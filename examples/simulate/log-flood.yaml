# The host fills the disk with its own logs. No eviction can help, and the two policies differ in whether they try.
#   jettison simulate log-flood.yaml -o wide
kind: Scenario
duration: 1h
node:
  capacity: {memory: 8Gi, ephemeral-storage: 100Gi}
  system:
    memory: 1Gi
    ephemeral-storage: {0s: 40Gi, 20m: 40Gi, 21m: 93Gi, 45m: 93Gi, 46m: 40Gi}
kubelet:
  evictionHard: {memory.available: 200Mi, nodefs.available: 10%}
pods:
  - {name: web, usage: {memory: 600Mi, ephemeral-storage: 900Ki}}
  - {name: api, priority: 100, usage: {memory: 1Gi, ephemeral-storage: 500Ki}}
  - {name: dns, namespace: kube-system, priority: 2000000000, usage: {memory: 70Mi}}
