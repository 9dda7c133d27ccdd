{{- $paths := include "jettison.paths" . | fromYaml }}
{{- $dryRun := .Values.dryRun }}
{{- /* A container cannot mount one path twice. */}}
{{- $extraPaths := without ($paths.extra | default list | uniq) $paths.kubelet $paths.podLogs $paths.runtimeData }}
{{- $socket := regexReplaceAll "^/var/run/" $paths.runtimeSocket "/run/" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "jettison.metadata" . | nindent 2 }}
  annotations:
    # Argo CD deletes higher waves first, so the agents keep their RBAC until they have removed their taints.
    argocd.argoproj.io/sync-wave: "1"
spec:
  selector:
    matchLabels:
      {{- include "jettison.selector" . | nindent 6 }}
  {{- with ternary (ternary 0 15 $dryRun) .Values.minReadySeconds (kindIs "invalid" .Values.minReadySeconds) }}
  # An agent whose storm breaker opens within this time never counts as available, which halts the roll-out.
  minReadySeconds: {{ int . }}
  {{- end }}
  updateStrategy:
    {{- include "jettison.updateStrategy" . | nindent 4 }}
  template:
    metadata:
      labels:
        {{- merge (include "jettison.selector" . | fromYaml) (.Values.podLabels | default dict) (include "jettison.labels" . | fromYaml) | toYaml | nindent 8 }}
      annotations:
        {{- $annotations := dict "kubectl.kubernetes.io/default-container" "jettison" }}
        {{- if .Values.stagedConfigRollout }}
        {{- $_ := set $annotations "jettison/agent-config" (include "jettison.agentConfig" .) }}
        {{- end }}
        {{- merge $annotations (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include (ternary "jettison.dryRunAccount" "jettison.enforcingAccount" $dryRun) . }}
      priorityClassName: {{ .Values.priorityClassName | default "system-node-critical" }}
      # To find the kubelet's process and the pods' processes.
      hostPID: true
      hostNetwork: {{ .Values.hostNetwork }}
      enableServiceLinks: false
      # Shutdown takes up to 5 s to report pending evictions, and up to 5 s to remove the agent's taints.
      terminationGracePeriodSeconds: 15
      nodeSelector:
        {{- include "jettison.nodeSelector" . | nindent 8 }}
      affinity:
        {{- include "jettison.agentAffinity" . | nindent 8 }}
      tolerations:
        # A crashed agent can leave this taint, which its replacement removes.
        - {key: status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff, operator: Exists}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if and $dryRun (or .Values.admissionPolicy (not (include "jettison.hasDryRunAccount" .))) }}
      initContainers:
        # An enforcing agent that crashed has left its taints and conditions. Otherwise this writes nothing.
        - name: withdraw
          {{- include "jettison.image" . | nindent 10 }}
          command: [jettison, withdraw, --node=$(NODE_NAME), --owner={{ include "jettison.owner" . }}]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "jettison.unprivilegedSecurityContext" . | nindent 12 }}
      {{- end }}
      containers:
        - name: jettison
          {{- include "jettison.image" . | nindent 10 }}
          command: [jettison, run]
          args:
            - --cgroup-mount=/host/cgroup
            - {{ print "--state-dir=" $paths.journal | quote }}
            - {{ print "--listen=[" (.Values.listen.address | default "$(POD_IP)") "]:" .Values.listen.port | quote }}
            - --log-format={{ .Values.logFormat }}
            - --policy={{ .Values.policy }}
            - --reports={{ (include "jettison.reports" . | fromYaml).enabled }}
            {{- if $dryRun }}
            - --dry-run
            {{- else }}
            - --owner={{ include "jettison.owner" . }}
            {{- end }}
            - --agent-config=/etc/jettison/config.yaml
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # The agent never evicts this pod, whatever its priority.
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.listen.port }}}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # The cgroup files and the runtime's socket are owned by root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The default profile denies ptrace access and signals to processes under a different profile.
            appArmorProfile: {type: Unconfined}
            {{- with .Values.seLinuxType }}
            seLinuxOptions: {type: {{ quote . }}}
            {{- end }}
            capabilities:
              drop: [ALL]
              add:
                {{- if not $dryRun }}
                - KILL # to send SIGKILL to victims
                {{- end }}
                - SYS_PTRACE # to read the kubelet's settings and pods' open files, through /proc
                - DAC_READ_SEARCH # to scan directories that other users own
                - IPC_LOCK # to lock the agent's memory
                - SYS_NICE # for real-time scheduling priority
          # Without HostToContainer, the agent would keep other pods' volumes mounted after those pods are deleted.
          volumeMounts:
            # The kubelet would not update a subPath mount.
            - {name: config, mountPath: /etc/jettison, readOnly: true}
            # To read stats, set pids.max=0 on victims, and reclaim page cache.
            - {name: cgroup, mountPath: /host/cgroup{{ if $dryRun }}, readOnly: true, recursiveReadOnly: IfPossible{{ end }}}
            # To measure nodefs and pods' volumes.
            - {name: kubelet, mountPath: {{ quote $paths.kubelet }}, readOnly: true, mountPropagation: HostToContainer}
            # To measure logs, and remove those of stopped containers.
            - {name: pod-logs, mountPath: {{ quote $paths.podLogs }}, readOnly: {{ $dryRun }}}
            {{- if ne $paths.runtimeData $paths.kubelet }}
            # To measure imagefs and writable layers.
            - {name: runtime-data, mountPath: {{ quote $paths.runtimeData }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            # To distinguish sandboxes from containers, and remove stopped containers and unused images.
            - {name: runtime-socket, mountPath: {{ quote $socket }}, readOnly: true, mountPropagation: HostToContainer}
            {{- if hasPrefix "/run/" $socket }}
            # The kubelet's endpoint may be under /run or /var/run.
            - {name: runtime-socket, mountPath: {{ print "/var" $socket | quote }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if not $dryRun }}
            # To resume pending evictions after a restart.
            - {name: journal, mountPath: {{ quote $paths.journal }}}
            {{- end }}
            {{- range $index, $path := $extraPaths }}
            - {name: extra-{{ $index }}, mountPath: {{ quote $path }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
      volumes:
        {{- if .Values.stagedConfigRollout }}
        # Unlike a ConfigMap, a pod's annotation changes only when the roll-out replaces that pod.
        - name: config
          downwardAPI:
            items: [{path: config.yaml, fieldRef: {fieldPath: "metadata.annotations['jettison/agent-config']"}}]
        {{- else }}
        - {name: config, configMap: {name: {{ include "jettison.name" . }}-config}}
        {{- end }}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: kubelet, hostPath: {path: {{ quote $paths.kubelet }}, type: Directory}}
        - {name: pod-logs, hostPath: {path: {{ quote $paths.podLogs }}, type: Directory}}
        - {name: runtime-data, hostPath: {path: {{ quote $paths.runtimeData }}, type: Directory}}
        - {name: runtime-socket, hostPath: {path: {{ quote $socket }}, type: Directory}}
        {{- if not $dryRun }}
        - {name: journal, hostPath: {path: {{ quote $paths.journal }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- range $index, $path := $extraPaths }}
        - {name: extra-{{ $index }}, hostPath: {path: {{ quote $path }}, type: Directory}}
        {{- end }}
