kind: KubeletConfiguration
mergeDefaultEvictionSettings: true
evictionHard: {memory.available: 200Mi, nodefs.available: 5%}
evictionSoft: {memory.available: 1Gi}
evictionSoftGracePeriod: {memory.available: 1m}
evictionMaxPodGracePeriod: 30
