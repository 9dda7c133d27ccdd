kubelet-arg: ["eviction-hard=memory.available<1Gi"]
kubeletExtraArgs: [{name: eviction-minimum-reclaim, value: nodefs.available=1Gi}]
data:
  kubelet: |
    kind: KubeletConfiguration
    evictionHard: {nodefs.available: 5%}
