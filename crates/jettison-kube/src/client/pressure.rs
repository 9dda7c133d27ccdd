//! The Node's pressure taints and conditions. The kubelet overwrites its own, so jettison's have different names.

use jettison_policy::{Condition, Conditions};
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::ApiError;
use super::node_api::NodeApi;
use super::owner::DaemonSetName;
use super::request::{create_request_builder, format_current_time};
use crate::objects::or_default;

/// The key of the `NoSchedule` taint that delays the replacement of a pod whose controller's pods are evicted repeatedly.
/// The cluster autoscaler omits a taint with this prefix from its template for new nodes, so it cannot block a scale-up.
pub const BACKOFF_TAINT_KEY: &str = "status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff";
/// The annotation that names the DaemonSet whose agent set the Node's taints and conditions. It is no taint value,
/// because a toleration without `operator: Exists` would not match that.
const OWNER_ANNOTATION: &str = "jettison/owner";

/// Which of jettison's taints and conditions a Node should have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DesiredPressure {
    /// Each has a Node condition and a `PreferNoSchedule` taint.
    pub conditions: Conditions,
    pub has_backoff_taint: bool,
}

impl DesiredPressure {
    /// Each of jettison's taints, and whether the Node should have it.
    fn list_taints(self) -> impl Iterator<Item = (Taint, bool)> {
        // NoSchedule would also exclude DaemonSet and critical pods, which tolerate only the kubelet's taint keys.
        let to_taint = |(condition, is_set)| (Taint::new(get_taint_key(condition), "PreferNoSchedule"), is_set);
        let backoff_taint = (Taint::new(BACKOFF_TAINT_KEY, "NoSchedule"), self.has_backoff_taint);
        self.conditions.into_iter().map(to_taint).chain([backoff_taint])
    }
}

/// The fields of a Node that hold its pressure state.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct NodePressure {
    metadata: NodeMetadata,
    #[serde(deserialize_with = "or_default")]
    spec: NodeSpec,
    #[serde(deserialize_with = "or_default")]
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeMetadata {
    name: String,
    resource_version: Option<String>,
    #[serde(deserialize_with = "or_default")]
    annotations: NodeAnnotations,
}

#[derive(Default, Deserialize)]
struct NodeAnnotations {
    #[serde(rename = "jettison/owner")]
    owner: Option<String>,
    #[serde(rename = "jettison/agent")]
    enforcing_status: Option<IgnoredAny>,
    #[serde(rename = "jettison/dry-run-agent")]
    dry_run_status: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Taint>,
}

/// Untyped, because a patch replaces the whole list and must preserve every field of other writers' taints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Taint(Value);

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<NodeCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeCondition {
    r#type: String,
    status: String,
}

fn get_taint_key(condition: Condition) -> &'static str {
    match condition {
        Condition::Memory => "jettison/memory-pressure",
        Condition::Disk => "jettison/disk-pressure",
        Condition::Pid => "jettison/pid-pressure",
        Condition::Cpu => "jettison/cpu-pressure",
    }
}

fn format_condition_type(condition: Condition) -> String {
    format!("Jettison{}", condition.name())
}

impl Taint {
    fn new(key: &str, effect: &str) -> Self {
        Self(json!({"key": key, "effect": effect}))
    }

    fn has_key_of(&self, other: &Self) -> bool {
        self.0["key"] == other.0["key"]
    }
}

impl NodePressure {
    /// The value of `dryRun` of each agent whose status is in an annotation.
    pub(super) fn list_published_modes(&self) -> impl Iterator<Item = bool> {
        let annotations = &self.metadata.annotations;
        [annotations.enforcing_status.map(|_| false), annotations.dry_run_status.map(|_| true)].into_iter().flatten()
    }

    pub(super) fn name(&self) -> &str {
        &self.metadata.name
    }

    /// The value of [`OWNER_ANNOTATION`].
    pub(super) fn owner(&self) -> Option<&str> {
        self.metadata.annotations.owner.as_deref()
    }

    /// Whether the Node has any of jettison's taints or conditions, or an owner.
    pub(super) fn has_pressure(&self) -> bool {
        let desired = DesiredPressure::default();
        self.build_taint_patch(desired, None).is_some() || self.build_condition_patch(desired.conditions).is_some()
    }

    fn find_condition(&self, condition: Condition) -> Option<&NodeCondition> {
        let condition_type = format_condition_type(condition);
        self.status.conditions.iter().find(|existing| existing.r#type == condition_type)
    }

    /// Returns the patch that makes the taints match `desired` and sets `owner`, or `None` if nothing would change.
    fn build_taint_patch(&self, desired: DesiredPressure, owner: Option<&DaemonSetName>) -> Option<Value> {
        let mut taints = self.spec.taints.clone();
        for (taint, is_desired) in desired.list_taints() {
            if !is_desired {
                taints.retain(|existing| !existing.has_key_of(&taint));
            } else if !taints.iter().any(|existing| existing.has_key_of(&taint)) {
                taints.push(taint);
            }
        }
        let owner = owner.map(DaemonSetName::to_string);
        let is_owner_changed = owner.as_deref() != self.owner();
        // The list is replaced as a whole, so `resourceVersion` prevents the loss of a concurrent change.
        let mut metadata = self.build_precondition();
        if is_owner_changed {
            metadata["annotations"] = json!({OWNER_ANNOTATION: owner});
        }
        (is_owner_changed || taints != self.spec.taints)
            .then(|| json!({"metadata": metadata, "spec": {"taints": taints}}))
    }

    /// Returns the `metadata` of a patch that fails with a conflict if the Node has changed since it was read.
    fn build_precondition(&self) -> Value {
        json!({"resourceVersion": self.metadata.resource_version})
    }

    /// Returns the status patch that makes the conditions match `desired`, or `None` if they already do.
    fn build_condition_patch(&self, desired: Conditions) -> Option<Value> {
        let mut changes = Vec::new();
        for (condition, is_active) in desired {
            match (is_active, self.find_condition(condition).map(|existing| existing.status == "True")) {
                (true, None | Some(false)) => changes.push(json!({
                    "type": format_condition_type(condition),
                    "status": "True",
                    "reason": "EvictionThresholdMet",
                    "message": "An eviction threshold was met within the pressure transition period.",
                    "lastHeartbeatTime": format_current_time(),
                    "lastTransitionTime": format_current_time(),
                })),
                (false, Some(_)) => changes.push(json!({"type": format_condition_type(condition), "$patch": "delete"})),
                _ => {}
            }
        }
        (!changes.is_empty()).then(|| json!({"status": {"conditions": changes}}))
    }
}

impl NodeApi {
    /// Removes all of jettison's taints and conditions, whatever their owner.
    pub async fn clear_pressure(&self) -> Result<(), ApiError> {
        self.clear_observed_pressure(self.get_node().await?).await
    }

    /// Like [`Self::clear_pressure`], but fails with a conflict if the Node has changed since `node` was read.
    pub(super) async fn clear_observed_pressure(&self, mut node: NodePressure) -> Result<(), ApiError> {
        let desired = DesiredPressure::default();
        // The owner is removed last, so that an interruption leaves no condition without one.
        if let Some(mut patch) = node.build_condition_patch(desired.conditions) {
            patch["metadata"] = node.build_precondition();
            node = self.patch_node_status(patch).await?;
        }
        if let Some(patch) = node.build_taint_patch(desired, None) {
            self.patch_node_spec(patch).await?;
        }
        Ok(())
    }

    /// Makes jettison's taints, and then its conditions, match `desired`. It patches only what differs. It calls
    /// `on_taints_updated` in between, because the scheduler reads only the taints.
    ///
    /// The caller must hold the node's lock. Any other owner's agent has then stopped, so its state is taken over.
    pub async fn publish_pressure(
        &self,
        desired: DesiredPressure,
        owner: Option<&DaemonSetName>,
        on_taints_updated: impl FnOnce(),
    ) -> Result<(), ApiError> {
        if desired == DesiredPressure::default() {
            return self.clear_pressure().await.inspect(|()| on_taints_updated());
        }
        let node: NodePressure = self.get_node().await?;
        if let Some(patch) = node.build_taint_patch(desired, owner) {
            self.patch_node_spec(patch).await?;
        }
        on_taints_updated();
        if let Some(patch) = node.build_condition_patch(desired.conditions) {
            self.patch_node_status(patch).await?;
        }
        Ok(())
    }

    async fn patch_node_spec(&self, patch: Value) -> Result<NodePressure, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
        self.send(create_request_builder::<Node>(None).patch(&self.node_name, &params, &patch)?).await
    }

    async fn patch_node_status(&self, patch: Value) -> Result<NodePressure, ApiError> {
        let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
        self.send(create_request_builder::<Node>(None).patch_subresource("status", &self.node_name, &params, &patch)?)
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_foreign_taint() -> Value {
        json!({"key": "other", "value": "x", "effect": "NoExecute", "timeAdded": "2027-01-03T02:00:00Z", "addedLater": 1})
    }

    fn build_node_with_disk_pressure() -> NodePressure {
        let node = json!({
            "metadata": {"name": "node", "resourceVersion": "7"},
            "spec": {"taints": [{"key": "jettison/disk-pressure", "effect": "PreferNoSchedule"}, build_foreign_taint()]},
            "status": {"conditions": [{"type": "MemoryPressure"}, {"type": "JettisonDiskPressure", "status": "True"}]},
        });
        serde_json::from_value(node).unwrap()
    }

    fn build_conditions(active: Condition) -> Conditions {
        Conditions::from_fn(|condition| condition == active)
    }

    fn build_desired(active: Condition) -> DesiredPressure {
        DesiredPressure { conditions: build_conditions(active), has_backoff_taint: false }
    }

    #[test]
    fn backoff_taint_alone_counts_as_pressure_and_is_removed() {
        let desired = DesiredPressure { has_backoff_taint: true, ..DesiredPressure::default() };
        let patch = NodePressure::default().build_taint_patch(desired, None).unwrap();
        assert_eq!(
            patch["spec"]["taints"],
            json!([{"key": "status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff", "effect": "NoSchedule"}])
        );

        let node: NodePressure = serde_json::from_value(patch).unwrap();
        assert!(node.has_pressure());
        assert_eq!(node.build_taint_patch(DesiredPressure::default(), None).unwrap()["spec"]["taints"], json!([]));
    }

    #[test]
    fn owner_is_set_and_removed_in_the_same_patch_as_the_taints() {
        let (owner, desired) = ("kube-system/jettison".parse().unwrap(), build_desired(Condition::Disk));
        let patch = build_node_with_disk_pressure().build_taint_patch(desired, Some(&owner)).unwrap();
        let node: NodePressure = serde_json::from_value(patch).unwrap();
        assert_eq!(node.owner(), Some("kube-system/jettison"));
        assert_eq!(node.build_taint_patch(desired, Some(&owner)), None);

        let patch = node.build_taint_patch(DesiredPressure::default(), None).unwrap();
        assert_eq!(patch["metadata"]["annotations"], json!({"jettison/owner": null}));
        assert_eq!(patch["spec"]["taints"], json!([build_foreign_taint()]));
    }

    #[test]
    fn condition_that_another_writer_set_to_false_is_restored() {
        let mut node = build_node_with_disk_pressure();
        node.status.conditions[1].status = "False".to_owned();
        let patch = node.build_condition_patch(build_conditions(Condition::Disk)).unwrap();
        assert_eq!(patch["status"]["conditions"][0]["status"], "True");
    }

    #[test]
    fn taint_patch_preserves_other_taints_and_has_the_resource_version() {
        let patch = build_node_with_disk_pressure().build_taint_patch(build_desired(Condition::Memory), None);
        let taints = json!([build_foreign_taint(), {"key": "jettison/memory-pressure", "effect": "PreferNoSchedule"}]);
        assert_eq!(patch, Some(json!({"metadata": {"resourceVersion": "7"}, "spec": {"taints": taints}})));
    }

    #[test]
    fn condition_patch_adds_and_deletes_only_jettisons_conditions() {
        let patch = build_node_with_disk_pressure().build_condition_patch(build_conditions(Condition::Memory)).unwrap();
        let [added, deleted] = patch["status"]["conditions"].as_array().unwrap().as_slice() else { panic!("{patch}") };
        assert_eq!((&added["type"], &added["status"]), (&json!("JettisonMemoryPressure"), &json!("True")));
        assert_eq!(*deleted, json!({"type": "JettisonDiskPressure", "$patch": "delete"}));
    }

    #[test]
    fn node_in_the_desired_state_is_not_patched() {
        let (node, desired) = (build_node_with_disk_pressure(), build_desired(Condition::Disk));
        assert_eq!(
            (node.build_taint_patch(desired, None), node.build_condition_patch(desired.conditions)),
            (None, None)
        );
    }
}
