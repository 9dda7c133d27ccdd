# Rendered from the chart by deploy/render. docs/getting-started.md shows how to install and remove it.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "kube-system"
  name: jettison-systemd
  labels:
    app.kubernetes.io/instance: jettison-systemd
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jettison-systemd
  labels:
    app.kubernetes.io/instance: jettison-systemd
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
kind: ClusterRoleBinding
metadata:
  name: jettison-systemd
  labels:
    app.kubernetes.io/instance: jettison-systemd
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jettison-systemd}
subjects:
  - {kind: ServiceAccount, name: jettison-systemd, namespace: "kube-system"}
---
# RBAC cannot restrict writes to one node or to specific fields. Each rule is an allowlist, so new fields are denied.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jettison-systemd
  labels:
    app.kubernetes.io/instance: jettison-systemd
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
      expression: request.userInfo.username in ['system:serviceaccount:kube-system:jettison-systemd'] + ['system:serviceaccount:kube-system:jettison-systemd-withdraw']
  variables:
    # The API server takes this from the pod that the token is bound to.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: isEnforcing
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:jettison-systemd'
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
        variables.isNode && request.userInfo.username == 'system:serviceaccount:kube-system:jettison-systemd-withdraw' ||
        variables.node != '' && variables.node == (
          variables.isNode ? request.name :
          variables.isPod ? variables.oldSpec.?nodeName.orValue('') :
          dyn(object).?source.?host.orValue(''))
    - message: a dry run or a removal may only remove the taints and conditions of its own release
      reason: Forbidden
      expression: >-
        variables.isEnforcing ||
        variables.isNode && variables.oldOwner == 'kube-system/jettison-systemd' &&
        variables.spec.?taints.orValue([]).all(taint, taint in variables.oldSpec.?taints.orValue([])) &&
        variables.status.?conditions.orValue([]).all(condition, condition in variables.oldStatus.?conditions.orValue([]))
    - message: jettison may name no owner but its own release
      reason: Forbidden
      expression: "!variables.isNode || variables.owner in ['', 'kube-system/jettison-systemd', variables.oldOwner]"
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
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jettison-systemd
  labels:
    app.kubernetes.io/instance: jettison-systemd
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: jettison-systemd
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: jettison-systemd-reports
  labels:
    app.kubernetes.io/instance: jettison-systemd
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
  name: jettison-systemd-view
  labels:
    app.kubernetes.io/instance: jettison-systemd
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [node.jettison], resources: [evictionreports], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: jettison-systemd-reports
  labels:
    app.kubernetes.io/instance: jettison-systemd
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: jettison-systemd-reports}
subjects:
  - kind: ServiceAccount
    name: jettison-systemd
    namespace: kube-system
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jettison-systemd-reports
  labels:
    app.kubernetes.io/instance: jettison-systemd
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [node.jettison], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [evictionreports]}
  matchConditions:
    - name: only-jettison
      expression: "request.userInfo.username in ['system:serviceaccount:kube-system:jettison-systemd']"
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
  name: jettison-systemd-reports
  labels:
    app.kubernetes.io/instance: jettison-systemd
    app.kubernetes.io/name: jettison
    app.kubernetes.io/version: 0.3.0
spec:
  policyName: jettison-systemd-reports
  validationActions: [Deny]
---
# Lets an agent renew its token. The policy precedes the role, so that the role is never unrestricted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: jettison-systemd-token
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [serviceaccounts/token]}
  matchConditions:
    - name: only-jettison
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:jettison-systemd'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
    - message: jettison may request only a token that is bound to its own node
      reason: Forbidden
      expression: >-
        variables.node != '' &&
        dyn(object).spec.?boundObjectRef.?kind.orValue('') == 'Node' &&
        dyn(object).spec.?boundObjectRef.?name.orValue('') == variables.node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: jettison-systemd-token
spec:
  policyName: jettison-systemd-token
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: kube-system
  name: jettison-systemd-token
rules:
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [jettison-systemd], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: kube-system
  name: jettison-systemd-token
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jettison-systemd-token}
subjects:
  - {kind: ServiceAccount, name: jettison-systemd, namespace: kube-system}
