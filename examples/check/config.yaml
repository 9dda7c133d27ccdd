# It looks reasonable, and a kubelet starts with it.
#   jettison check config.yaml kubelet.env
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
evictionHard:
  memory.available: 500m
  nodefs.available: 10%
