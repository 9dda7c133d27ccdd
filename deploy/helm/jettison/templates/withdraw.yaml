{{- /*
Helm deletes the agents' RBAC while they are still shutting down, when they need it to report pending evictions and
remove their taints. So this Job stops them before an uninstall.

kubectl would run the Job at once, like any other object. So it is rendered only with a cluster's API resources, which
Helm, Flux and Argo CD supply, and a plain `helm template` does not.
*/}}
{{- define "jettison.withdrawMetadata" -}}
{{- $labels := omit (include "jettison.labels" . | fromYaml) "app.kubernetes.io/name" -}}
name: {{ include "jettison.name" . }}-withdraw
labels:
  {{- toYaml $labels | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- if .Capabilities.APIVersions.Has "batch/v1/Job" }}
{{- $name := printf "%s-withdraw" (include "jettison.name" .) }}
{{- $namespace := quote .Release.Namespace }}
{{- $owner := include "jettison.owner" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ $namespace }}
  {{- include "jettison.withdrawMetadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ $namespace }}
  {{- include "jettison.withdrawMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ include "jettison.name" . }}], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "jettison.withdrawMetadata" . | nindent 2 }}
rules:
  # For the nodes whose agent crashed or is unreachable.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- if eq (include "jettison.distribution" .) "openshift" }}
  # The default constraint does not allow a fixed runAsUser.
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot-v2], verbs: [use]}
  {{- end }}
{{- range list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  {{- if eq . "Role" }}
  namespace: {{ $namespace }}
  {{- end }}
  {{- include "jettison.withdrawMetadata" $ | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ $namespace }}
  {{- include "jettison.withdrawMetadata" . | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 180
  template:
    {{- with .Values.commonLabels }}
    metadata:
      labels:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default "system-node-critical" | replace "system-node-critical" "system-cluster-critical" }}
      restartPolicy: Never
      hostNetwork: {{ .Values.hostNetwork }}
      nodeSelector:
        {{- include "jettison.nodeSelector" . | nindent 8 }}
      affinity:
        {{- include "jettison.jobAffinity" . | nindent 8 }}
      # Tolerating every taint would let the pod be scheduled to an unreachable node.
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node.kubernetes.io/memory-pressure, operator: Exists}
        - {key: node.kubernetes.io/disk-pressure, operator: Exists}
        - {key: node.kubernetes.io/pid-pressure, operator: Exists}
        - {key: node.kubernetes.io/unschedulable, operator: Exists}
        {{- range .Values.tolerations }}
        {{- if .key }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: withdraw
          {{- include "jettison.image" . | nindent 10 }}
          command: [jettison, withdraw, --ignore-not-found, --daemonset={{ $owner }}, --owner={{ $owner }}]
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            {{- include "jettison.unprivilegedSecurityContext" . | nindent 12 }}
{{- end }}
