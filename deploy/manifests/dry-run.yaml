# Rendered from the chart by deploy/render. docs/getting-started.md shows how to install and remove it.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "kube-system"
  name: jettison
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "kube-system"
  name: jettison-dry-run-agent
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "kube-system"
  name: jettison-prune
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
---
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "kube-system"
  name: jettison-config
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
data:
  config.yaml: |
    apiVersion: node.jettison/v1alpha1
    kind: AgentConfig
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: evictionreports.node.jettison
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
spec:
  group: node.jettison
  scope: Namespaced
  names: {kind: EvictionReport, listKind: EvictionReportList, plural: evictionreports, singular: evictionreport}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      # jettison history reads these columns by name.
      additionalPrinterColumns:
        - {name: Pod, type: string, jsonPath: .spec.victim.name}
        - {name: Owner, type: string, jsonPath: .spec.victim.owner}
        - {name: Signal, type: string, jsonPath: .spec.signal}
        - {name: Consumer, type: string, jsonPath: .spec.pressure.consumer.name}
        - {name: Dry-Run, type: boolean, jsonPath: .spec.dryRun}
        - {name: Outcome, type: string, jsonPath: .status.outcome}
        - {name: Node, type: string, jsonPath: .spec.node}
        - {name: Age, type: date, jsonPath: .spec.time}
        - {name: Comparison, type: string, priority: 1, jsonPath: .status.comparison}
        - {name: Controller, type: string, priority: 1, jsonPath: .spec.victim.controller}
        - {name: Time, type: string, priority: 1, jsonPath: .spec.time}
      schema:
        openAPIV3Schema:
          type: object
          description: One eviction by jettison, or one that a dry run would have made. Amounts are in the signal's unit.
          required: [spec]
          properties:
            spec:
              type: object
              # Otherwise managedFields would list every field.
              x-kubernetes-map-type: atomic
              required: [formatVersion, time, node, dryRun, signal, victim, message, explanation]
              properties:
                formatVersion: {type: integer, minimum: 1}
                time: {type: string, format: date-time, description: When the eviction was decided.}
                node: {type: string, maxLength: 253}
                dryRun: {type: boolean}
                signal: {type: string, maxLength: 63, description: An eviction signal or storage_limit.}
                message: {type: string, maxLength: 1024, description: The kubelet's message for this eviction.}
                explanation: {type: string, maxLength: 1024, description: Why this pod was selected.}
                gracePeriodSeconds: {type: integer, minimum: 0, description: Absent for an immediate SIGKILL.}
                victim:
                  type: object
                  required: [name, uid]
                  properties:
                    name: {type: string, maxLength: 253}
                    uid: {type: string, maxLength: 128}
                    owner: {type: string, maxLength: 317, description: The top-level owner as Kind/name.}
                    controller: {type: string, maxLength: 317, description: The direct controller as Kind/name.}
                    usage: {type: integer, minimum: 0}
                    request: {type: integer, minimum: 0}
                    limit: {type: integer, minimum: 0}
                    firstByRule: {type: boolean, description: Whether a workload rule put it first in the eviction order.}
                    priority: {type: integer, format: int32}
                pressure:
                  type: object
                  description: The threshold, the node's reading and the selection of the victim. Absent for a storage limit.
                  required: [available, capacity, threshold, thresholdAmount, rule, podCount]
                  properties:
                    available: {type: integer, minimum: 0}
                    capacity: {type: integer, minimum: 0}
                    threshold: {type: string, maxLength: 63}
                    thresholdAmount: {type: integer, minimum: 0}
                    inherited: {type: boolean}
                    softGracePeriodSeconds: {type: integer, minimum: 0}
                    minimumReclaim: {type: string, maxLength: 63}
                    rule: {type: string, maxLength: 63}
                    podCount: {type: integer, minimum: 0}
                    consumer:
                      type: object
                      required: [name, growth, periodMillis]
                      properties:
                        name: {type: string, maxLength: 317, description: namespace/name or outside_pods.}
                        growth: {type: integer, minimum: 0}
                        periodMillis: {type: integer, minimum: 0}
                    ranking:
                      type: array
                      maxItems: 10
                      description: In eviction order. A pod of another namespace has only its rank, name and usage.
                      items:
                        type: object
                        required: [rank, pod]
                        properties:
                          rank: {type: integer, minimum: 1}
                          pod: {type: string, maxLength: 317}
                          usage: {type: integer, minimum: 0}
                          request: {type: integer, minimum: 0}
                          priority: {type: integer, format: int32}
                          critical: {type: boolean}
                curves:
                  type: object
                  description: Space-separated series in multiples of unit, with one value or "-" for each offset from the decision.
                  required: [unit, offsetsMillis, available]
                  properties:
                    unit: {type: integer, minimum: 1}
                    offsetsMillis: {type: string, maxLength: 1280}
                    available: {type: string, maxLength: 1280}
                    pods:
                      type: array
                      maxItems: 10
                      items:
                        type: object
                        required: [pod, usage]
                        properties:
                          pod: {type: string, maxLength: 317}
                          usage: {type: string, maxLength: 1280}
                memory:
                  type: object
                  description: The victim's memory and processes shortly before the decision.
                  required: [time]
                  properties:
                    time: {type: string, format: date-time}
                    containers:
                      type: array
                      maxItems: 6
                      items:
                        type: object
                        properties:
                          name: {type: string, maxLength: 63}
                          anonymousBytes: {type: integer, minimum: 0}
                          sharedBytes: {type: integer, minimum: 0}
                          fileBytes: {type: integer, minimum: 0}
                          kernelBytes: {type: integer, minimum: 0}
                    processes:
                      type: array
                      maxItems: 5
                      items:
                        type: object
                        properties:
                          container: {type: string, maxLength: 63}
                          name: {type: string, maxLength: 64}
                          count: {type: integer, minimum: 0}
                          memoryBytes: {type: integer, minimum: 0}
                          threads: {type: integer, minimum: 0}
                storage:
                  type: array
                  maxItems: 11
                  description: The victim's largest volumes, writable layers and logs, then the largest paths in them.
                  items:
                    type: object
                    properties:
                      kind: {type: string, maxLength: 63}
                      name: {type: string, maxLength: 255}
                      path: {type: string, maxLength: 200}
                      bytes: {type: integer, minimum: 0}
                      inodes: {type: integer, minimum: 0}
            status:
              type: object
              x-kubernetes-map-type: atomic
              properties:
                outcome: {type: string, maxLength: 63, description: Evicted or what happened instead in a dry run.}
                comparison: {type: string, maxLength: 63, description: Whether jettison would have done better or worse.}
                minAvailable: {type: integer, minimum: 0}
                lostPods:
                  type: array
                  maxItems: 8
                  items:
                    type: object
                    required: [pod, cause, afterMillis]
                    properties:
                      pod: {type: string, maxLength: 317}
                      cause: {type: string, maxLength: 63}
                      afterMillis: {type: integer, minimum: 0}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jettison
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
rules:
  # To read the pods' priorities, requests and limits.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # To check the node's name, and read its taints and labels.
  - {apiGroups: [""], resources: [nodes], verbs: [get, watch]}
  # To get a victim's current state, and to set activeDeadlineSeconds so that the kubelet terminates it gracefully.
  - {apiGroups: [""], resources: [pods], verbs: [get, patch]}
  # To report a victim as Failed.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # To set and remove its own taints and conditions.
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
  # To record evictions, and the reasons for skipped ones.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To remove its NoSchedule taint as soon as a DaemonSet may need the node, and its journal when it has no successor.
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jettison-dry-run-agent
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
rules:
  # To read the pods' priorities, requests and limits.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  # To check the node's name, and read its taints and labels.
  - {apiGroups: [""], resources: [nodes], verbs: [get, watch]}
  # To remove the taints and conditions of a crashed agent of this release. The admission policy allows nothing else.
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jettison-reports
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
rules:
  # To write a report with a server-side apply. An agent cannot list or delete reports.
  - {apiGroups: [node.jettison], resources: [evictionreports], verbs: [create, patch]}
---
# The built-in view, edit and admin roles include this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jettison-view
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [node.jettison], resources: [evictionreports], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jettison-prune
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
rules:
  - {apiGroups: [node.jettison], resources: [evictionreports], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jettison
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jettison}
subjects:
  - {kind: ServiceAccount, name: jettison, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jettison-dry-run-agent
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jettison-dry-run-agent}
subjects:
  - {kind: ServiceAccount, name: jettison-dry-run-agent, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jettison-reports
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jettison-reports}
subjects:
  - kind: ServiceAccount
    name: jettison
    namespace: kube-system
  - kind: ServiceAccount
    name: jettison-dry-run-agent
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jettison-prune
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jettison-prune}
subjects:
  - {kind: ServiceAccount, name: jettison-prune, namespace: "kube-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: "kube-system"
  name: jettison
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
  annotations:
    # Argo CD deletes higher waves first, so the agents keep their RBAC until they have removed their taints.
    argocd.argoproj.io/sync-wave: "1"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jettison
      app.kubernetes.io/instance: "jettison"
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # A second agent on a node would exit at startup.
      maxSurge: 0
      maxUnavailable: 100%
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: jettison
        app.kubernetes.io/name: jettison
        app.kubernetes.io/version: 0.3.0
      annotations:
        kubectl.kubernetes.io/default-container: jettison
    spec:
      serviceAccountName: jettison-dry-run-agent
      priorityClassName: system-node-critical
      # To find the kubelet's process and the pods' processes.
      hostPID: true
      hostNetwork: false
      enableServiceLinks: false
      # Shutdown takes up to 5 s to report pending evictions, and up to 5 s to remove the agent's taints.
      terminationGracePeriodSeconds: 15
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: jettison/enabled
                operator: NotIn
                values:
                - "false"
              - key: kubernetes.io/arch
                operator: In
                values:
                - amd64
                - arm64
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
              - key: liqo.io/type
                operator: NotIn
                values:
                - virtual-node
              - key: node-role.kubernetes.io/virtual-node
                operator: DoesNotExist
      tolerations:
        # A crashed agent can leave this taint, which its replacement removes.
        - {key: status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff, operator: Exists}
        - operator: Exists
      initContainers:
        # An enforcing agent that crashed has left its taints and conditions. Otherwise this writes nothing.
        - name: withdraw
          image: "localhost/jettison:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [jettison, withdraw, --node=$(NODE_NAME), --owner=kube-system/jettison]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 100m
              memory: 32Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
      containers:
        - name: jettison
          image: "localhost/jettison:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [jettison, run]
          args:
            - --cgroup-mount=/host/cgroup
            - "--state-dir=/run/jettison"
            - "--listen=[$(POD_IP)]:10270"
            - --log-format=text
            - --policy=jettison
            - --reports=true
            - --dry-run
            - --agent-config=/etc/jettison/config.yaml
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # The agent never evicts this pod, whatever its priority.
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: metrics, containerPort: 10270}
          # /healthz succeeds immediately. This probe only makes the first readiness probe run before its period elapses.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 60
          # One failure suffices, so that an open storm breaker shows within minReadySeconds.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 1
          # The timeouts are long, because responses are slow under node pressure, when a restart does the most harm.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 100m
              memory: 32Mi
          securityContext:
            # The cgroup files and the runtime's socket are owned by root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The default profile denies ptrace access and signals to processes under a different profile.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: "spc_t"}
            capabilities:
              drop: [ALL]
              add:
                - SYS_PTRACE # to read the kubelet's settings and pods' open files, through /proc
                - DAC_READ_SEARCH # to scan directories that other users own
                - IPC_LOCK # to lock the agent's memory
                - SYS_NICE # for real-time scheduling priority
          # Without HostToContainer, the agent would keep other pods' volumes mounted after those pods are deleted.
          volumeMounts:
            # The kubelet would not update a subPath mount.
            - {name: config, mountPath: /etc/jettison, readOnly: true}
            # To read stats, set pids.max=0 on victims, and reclaim page cache.
            - {name: cgroup, mountPath: /host/cgroup, readOnly: true, recursiveReadOnly: IfPossible}
            # To measure nodefs and pods' volumes.
            - {name: kubelet, mountPath: "/var/lib/kubelet", readOnly: true, mountPropagation: HostToContainer}
            # To measure logs, and remove those of stopped containers.
            - {name: pod-logs, mountPath: "/var/log/pods", readOnly: true}
            # To measure imagefs and writable layers.
            - {name: runtime-data, mountPath: "/var/lib/containerd", readOnly: true, mountPropagation: HostToContainer}
            # To distinguish sandboxes from containers, and remove stopped containers and unused images.
            - {name: runtime-socket, mountPath: "/run/containerd", readOnly: true, mountPropagation: HostToContainer}
            # The kubelet's endpoint may be under /run or /var/run.
            - {name: runtime-socket, mountPath: "/var/run/containerd", readOnly: true, mountPropagation: HostToContainer}
      volumes:
        - {name: config, configMap: {name: jettison-config}}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: kubelet, hostPath: {path: "/var/lib/kubelet", type: Directory}}
        - {name: pod-logs, hostPath: {path: "/var/log/pods", type: Directory}}
        - {name: runtime-data, hostPath: {path: "/var/lib/containerd", type: Directory}}
        - {name: runtime-socket, hostPath: {path: "/run/containerd", type: Directory}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  namespace: "kube-system"
  # A CronJob's name has at most 52 characters.
  name: jettison-prune
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  schedule: 17 * * * *
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 3000
      template:
        metadata:
          labels:
            app.kubernetes.io/instance: jettison
            app.kubernetes.io/name: jettison-prune
            app.kubernetes.io/version: 0.3.0
        spec:
          serviceAccountName: jettison-prune
          restartPolicy: Never
          enableServiceLinks: false
          hostNetwork: false
          nodeSelector:
            kubernetes.io/os: linux
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: kubernetes.io/arch, operator: In, values: ["amd64","arm64"]}
                      - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
                      - {key: type, operator: NotIn, values: [virtual-kubelet]}
                      - {key: liqo.io/type, operator: NotIn, values: [virtual-node]}
                      - {key: node-role.kubernetes.io/virtual-node, operator: DoesNotExist}
          tolerations:
            - {key: CriticalAddonsOnly, operator: Exists}
          containers:
            - name: prune
              image: "localhost/jettison:0.3.0"
              imagePullPolicy: IfNotPresent
              command: [jettison, prune-reports, --max-age=14d, --max-count=10000]
              resources:
                requests: {cpu: 10m, memory: 64Mi}
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                seccompProfile: {type: RuntimeDefault}
                capabilities: {drop: [ALL]}
---
# RBAC cannot restrict writes to one node or to specific fields. Each rule is an allowlist, so new fields are denied.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jettison
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status, nodes, nodes/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: only-jettison
      expression: request.userInfo.username in ['system:serviceaccount:kube-system:jettison', 'system:serviceaccount:kube-system:jettison-dry-run-agent'] + ['system:serviceaccount:kube-system:jettison-withdraw']
  variables:
    # The API server takes this from the pod that the token is bound to.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: isEnforcing
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:jettison'
    - name: isPod
      expression: request.resource.resource == 'pods'
    - name: isNode
      expression: request.resource.resource == 'nodes'
    - name: isEvent
      expression: request.resource.resource == 'events'
    - name: isFailedAndUnready
      expression: >-
        dyn(object).?status.?phase.orValue('') == 'Failed' &&
        ['Ready', 'ContainersReady'].all(name, dyn(object).?status.?conditions.orValue([]).exists(
          condition, condition.type == name && condition.status == 'False'))
    - name: ownConditions
      expression: >-
        variables.isPod ? ['DisruptionTarget'] + (variables.isFailedAndUnready ? ['Ready', 'ContainersReady'] : []) :
        ['JettisonMemoryPressure', 'JettisonDiskPressure', 'JettisonPIDPressure', 'JettisonCPUPressure']
    - name: annotations
      expression: "dyn(object).metadata.?annotations.orValue({})"
    - name: oldAnnotations
      expression: "dyn(oldObject).metadata.?annotations.orValue({})"
    - name: labels
      expression: "dyn(object).metadata.?labels.orValue({})"
    - name: oldLabels
      expression: "dyn(oldObject).metadata.?labels.orValue({})"
    - name: metadata
      expression: "dyn(object).metadata"
    - name: oldMetadata
      expression: "dyn(oldObject).metadata"
    - name: otherConditions
      expression: "dyn(object).?status.?conditions.orValue([]).filter(condition, !(condition.type in variables.ownConditions))"
    - name: oldOtherConditions
      expression: "dyn(oldObject).?status.?conditions.orValue([]).filter(condition, !(condition.type in variables.ownConditions))"
    - name: otherTaints
      expression: "dyn(object).?spec.?taints.orValue([]).filter(taint, !(taint.key.startsWith('jettison/') && taint.effect == 'PreferNoSchedule') && !(taint.key == 'status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff' && taint.effect == 'NoSchedule'))"
    - name: oldOtherTaints
      expression: "dyn(oldObject).?spec.?taints.orValue([]).filter(taint, !(taint.key.startsWith('jettison/') && taint.effect == 'PreferNoSchedule') && !(taint.key == 'status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff' && taint.effect == 'NoSchedule'))"
    - name: owner
      expression: "dyn(object).metadata.?annotations[?'jettison/owner'].orValue('')"
    - name: oldOwner
      expression: "dyn(oldObject).metadata.?annotations[?'jettison/owner'].orValue('')"
    - name: spec
      expression: "dyn(object).?spec.orValue({})"
    - name: oldSpec
      expression: "dyn(oldObject).?spec.orValue({})"
    - name: status
      expression: "dyn(object).?status.orValue({})"
    - name: oldStatus
      expression: "dyn(oldObject).?status.orValue({})"
  validations:
    - message: jettison may write only to its own node and that node's pods, with a token that is bound to its pod
      reason: Forbidden
      expression: >-
        variables.isNode && request.userInfo.username == 'system:serviceaccount:kube-system:jettison-withdraw' ||
        variables.node != '' && variables.node == (
          variables.isNode ? request.name :
          variables.isPod ? variables.oldSpec.?nodeName.orValue('') :
          dyn(object).?source.?host.orValue(''))
    - message: a dry run or a removal may only remove the taints and conditions of its own release
      reason: Forbidden
      expression: >-
        variables.isEnforcing ||
        variables.isNode && variables.oldOwner == 'kube-system/jettison' &&
        variables.spec.?taints.orValue([]).all(taint, taint in variables.oldSpec.?taints.orValue([])) &&
        variables.status.?conditions.orValue([]).all(condition, condition in variables.oldStatus.?conditions.orValue([]))
    - message: jettison may name no owner but its own release
      reason: Forbidden
      expression: "!variables.isNode || variables.owner in ['', 'kube-system/jettison', variables.oldOwner]"
    - message: jettison may change no metadata but its own annotations and label
      reason: Forbidden
      expression: >-
        variables.isEvent ||
        variables.metadata.all(key, key in ['annotations', 'generation', 'labels', 'managedFields', 'resourceVersion'] || key in variables.oldMetadata && variables.metadata[key] == variables.oldMetadata[key]) &&
        variables.oldMetadata.all(key, key in ['annotations', 'generation', 'labels', 'managedFields', 'resourceVersion'] || key in variables.metadata) &&
        variables.labels.all(key, key in (variables.isPod ? ['jettison/eviction'] : []) || key in variables.oldLabels && variables.labels[key] == variables.oldLabels[key]) &&
        variables.oldLabels.all(key, key in (variables.isPod ? ['jettison/eviction'] : []) || key in variables.labels) &&
        variables.annotations.all(key, key in (variables.isPod ? ['jettison/eviction'] : ['jettison/agent', 'jettison/dry-run-agent', 'jettison/owner']) || key in variables.oldAnnotations && variables.annotations[key] == variables.oldAnnotations[key]) &&
        variables.oldAnnotations.all(key, key in (variables.isPod ? ['jettison/eviction'] : ['jettison/agent', 'jettison/dry-run-agent', 'jettison/owner']) || key in variables.annotations)
    - message: jettison may change no conditions but its own
      reason: Forbidden
      expression: variables.isEvent || variables.otherConditions == variables.oldOtherConditions
    - message: jettison may change nothing in a pod's spec but activeDeadlineSeconds
      reason: Forbidden
      expression: >-
        !variables.isPod ||
        variables.spec.all(key, key in ['activeDeadlineSeconds'] || key in variables.oldSpec && variables.spec[key] == variables.oldSpec[key]) &&
        variables.oldSpec.all(key, key in ['activeDeadlineSeconds'] || key in variables.spec)
    - message: jettison may change a pod's status only to report it as Failed and Evicted
      reason: Forbidden
      expression: >-
        !variables.isPod ||
        variables.status.all(key, key in ['phase', 'reason', 'message', 'conditions'] || key in variables.oldStatus && variables.status[key] == variables.oldStatus[key]) &&
        variables.oldStatus.all(key, key in ['phase', 'reason', 'message', 'conditions'] || key in variables.status) &&
        (variables.status.?phase == variables.oldStatus.?phase || variables.status.?phase.orValue('') == 'Failed') &&
        (variables.status.?reason == variables.oldStatus.?reason || variables.status.?reason.orValue('') == 'Evicted' ||
          variables.isFailedAndUnready && variables.status.?reason.orValue('') == 'DeadlineExceeded')
    - message: jettison may change nothing on a node but its own conditions and taints
      reason: Forbidden
      expression: >-
        !variables.isNode ||
        variables.spec.all(key, key in ['taints'] || key in variables.oldSpec && variables.spec[key] == variables.oldSpec[key]) &&
        variables.oldSpec.all(key, key in ['taints'] || key in variables.spec) &&
        variables.status.all(key, key in ['conditions'] || key in variables.oldStatus && variables.status[key] == variables.oldStatus[key]) &&
        variables.oldStatus.all(key, key in ['conditions'] || key in variables.status) &&
        variables.otherTaints == variables.oldOtherTaints
    - message: jettison may record events only in its own name, about a pod or its own node
      reason: Forbidden
      expression: >-
        !variables.isEvent ||
        dyn(object).?source.?component.orValue('') == 'jettison' &&
        dyn(object).?reportingComponent.orValue('') == 'jettison' &&
        dyn(object).?reportingInstance.orValue('') == variables.node &&
        (dyn(object).involvedObject.kind == 'Pod' ||
          dyn(object).involvedObject.kind == 'Node' && dyn(object).involvedObject.name == variables.node)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jettison-reports
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [node.jettison], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [evictionreports]}
  matchConditions:
    - name: only-jettison
      expression: "request.userInfo.username in ['system:serviceaccount:kube-system:jettison', 'system:serviceaccount:kube-system:jettison-dry-run-agent']"
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: metadata
      expression: dyn(object).metadata
  validations:
    - message: jettison may write only its own node's reports, with a token that is bound to its pod
      reason: Forbidden
      expression: >-
        variables.node != '' && dyn(object).spec.node == variables.node &&
        (oldObject == null || dyn(oldObject).spec.node == variables.node)
    - message: jettison may give a report only a pod's labels, and no owner or finalizer
      reason: Forbidden
      expression: >-
        !has(variables.metadata.finalizers) && !has(variables.metadata.ownerReferences) &&
        size(variables.metadata.?labels.orValue({})) <= 32 &&
        variables.metadata.?annotations.orValue({}).all(key,
          key == 'jettison/ownership-labels' && size(variables.metadata.annotations[key]) <= 12288 ||
          oldObject != null && dyn(oldObject).metadata.?annotations[?key] == variables.metadata.?annotations[?key])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jettison
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: jettison
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jettison-reports
  labels:
    app.kubernetes.io/instance: jettison
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: jettison-reports
  validationActions: [Deny]
