duration: 12s
node:
  capacity: {memory: 1Gi, ephemeral-storage: 10Gi, inodes: 1000, pids: 100, cpu: 2}
  reservedMemory: 100Mi
  system: {pids: {0s: 10, 9s: 95}}
kubelet:
  evictionHard: {memory.available: 100Mi, nodefs.inodesFree: 5%, pid.available: "10"}
  evictionSoft: {nodefs.available: 20%, cpu.available: 10%}
  evictionSoftGracePeriod: {nodefs.available: 1s, cpu.available: 2s}
  evictionMinimumReclaim: {memory.available: 5%}
  evictionMaxPodGracePeriod: 2
pods:
  - {name: a, end: 11s, terminationGracePeriodSeconds: 3, usage: {memory: {1s: 0, 8s: 1Gi}, pids: 3}}
  - {name: b, start: 2s, limits: {ephemeral-storage: 9Gi}, usage: {ephemeral-storage: {2s: 7Gi, 9s: 10Gi}}}
  - {name: c, priority: 2000000000, requests: {cpu: 1}, usage: {cpu: 2, inodes: 990}}
