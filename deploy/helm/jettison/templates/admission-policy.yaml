{{- if .Values.admissionPolicy }}
{{- $name := include "jettison.name" . }}
{{- $usernamePrefix := printf "system:serviceaccount:%s:" .Release.Namespace }}
{{- $withdrawUsername := print $usernamePrefix $name "-withdraw" }}
{{- $owner := include "jettison.owner" . -}}
# RBAC cannot restrict writes to one node or to specific fields. Each rule is an allowlist, so new fields are denied.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "jettison.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status, nodes, nodes/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: only-jettison
      expression: request.userInfo.username in {{ include "jettison.agentUsernames" . }} + ['{{ $withdrawUsername }}']
  variables:
    # The API server takes this from the pod that the token is bound to.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: isEnforcing
      expression: request.userInfo.username == '{{ $usernamePrefix }}{{ include "jettison.enforcingAccount" . }}'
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
    {{- include "jettison.newAndOldVariables" (dict
      "metadata" "OBJECT.metadata"
      "annotations" "OBJECT.metadata.?annotations.orValue({})"
      "labels" "OBJECT.metadata.?labels.orValue({})"
      "owner" "OBJECT.metadata.?annotations[?'jettison/owner'].orValue('')"
      "spec" "OBJECT.?spec.orValue({})"
      "status" "OBJECT.?status.orValue({})"
      "otherConditions" "OBJECT.?status.?conditions.orValue([]).filter(condition, !(condition.type in variables.ownConditions))"
      "otherTaints" "OBJECT.?spec.?taints.orValue([]).filter(taint, !(taint.key.startsWith('jettison/') && taint.effect == 'PreferNoSchedule') && !(taint.key == 'status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff' && taint.effect == 'NoSchedule'))"
    ) | trim | nindent 4 }}
  validations:
    - message: jettison may write only to its own node and that node's pods, with a token that is bound to its pod
      reason: Forbidden
      expression: >-
        variables.isNode && request.userInfo.username == '{{ $withdrawUsername }}' ||
        variables.node != '' && variables.node == (
          variables.isNode ? request.name :
          variables.isPod ? variables.oldSpec.?nodeName.orValue('') :
          dyn(object).?source.?host.orValue(''))
    - message: a dry run or a removal may only remove the taints and conditions of its own release
      reason: Forbidden
      expression: >-
        variables.isEnforcing ||
        variables.isNode && variables.oldOwner == '{{ $owner }}' &&
        variables.spec.?taints.orValue([]).all(taint, taint in variables.oldSpec.?taints.orValue([])) &&
        variables.status.?conditions.orValue([]).all(condition, condition in variables.oldStatus.?conditions.orValue([]))
    - message: jettison may name no owner but its own release
      reason: Forbidden
      expression: "!variables.isNode || variables.owner in ['', '{{ $owner }}', variables.oldOwner]"
    - message: jettison may change no metadata but its own annotations and label
      reason: Forbidden
      expression: >-
        variables.isEvent ||
        {{- include "jettison.equalExceptKeys" (list "metadata" "['annotations', 'generation', 'labels', 'managedFields', 'resourceVersion']") | nindent 8 }} &&
        {{- include "jettison.equalExceptKeys" (list "labels" "(variables.isPod ? ['jettison/eviction'] : [])") | nindent 8 }} &&
        {{- include "jettison.equalExceptKeys" (list "annotations" "(variables.isPod ? ['jettison/eviction'] : ['jettison/agent', 'jettison/dry-run-agent', 'jettison/owner'])") | nindent 8 }}
    - message: jettison may change no conditions but its own
      reason: Forbidden
      expression: variables.isEvent || variables.otherConditions == variables.oldOtherConditions
    - message: jettison may change nothing in a pod's spec but activeDeadlineSeconds
      reason: Forbidden
      expression: >-
        !variables.isPod ||
        {{- include "jettison.equalExceptKeys" (list "spec" "['activeDeadlineSeconds']") | nindent 8 }}
    - message: jettison may change a pod's status only to report it as Failed and Evicted
      reason: Forbidden
      expression: >-
        !variables.isPod ||
        {{- include "jettison.equalExceptKeys" (list "status" "['phase', 'reason', 'message', 'conditions']") | nindent 8 }} &&
        (variables.status.?phase == variables.oldStatus.?phase || variables.status.?phase.orValue('') == 'Failed') &&
        (variables.status.?reason == variables.oldStatus.?reason || variables.status.?reason.orValue('') == 'Evicted' ||
          variables.isFailedAndUnready && variables.status.?reason.orValue('') == 'DeadlineExceeded')
    - message: jettison may change nothing on a node but its own conditions and taints
      reason: Forbidden
      expression: >-
        !variables.isNode ||
        {{- include "jettison.equalExceptKeys" (list "spec" "['taints']") | nindent 8 }} &&
        {{- include "jettison.equalExceptKeys" (list "status" "['conditions']") | nindent 8 }} &&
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
  {{- include "jettison.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
