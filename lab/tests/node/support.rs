//! Thresholds and assertions that several modules use.

use jettison_lab::{Agent, DEFAULT_DISK_THRESHOLDS, Lab, MIB, Object, Pod, Resource, wait_until};

/// The kubelet's default `memory.available` threshold.
pub const DEFAULT_THRESHOLD_MIB: i64 = 100;
/// A deficit that the node's noise cannot hide, and that leaves more than half of the default threshold available.
pub const SMALL_DEFICIT_MIB: i64 = 30;

pub fn read_available_memory_mib(lab: &Lab) -> i64 {
    lab.node().read_available(Resource::Memory) / MIB
}

/// A memory threshold that is already met, by `deficit_mib`.
pub fn threshold_with_deficit(lab: &Lab, deficit_mib: i64) -> String {
    format!("memory.available<{}Mi", read_available_memory_mib(lab) + deficit_mib)
}

/// A memory threshold that is met once another `headroom_mib` is used.
pub fn threshold_with_headroom(lab: &Lab, headroom_mib: i64) -> String {
    threshold_with_deficit(lab, -headroom_mib)
}

/// Starts an agent whose hard memory threshold is already met, by `deficit_mib`.
#[track_caller]
pub fn start_agent_with_deficit(lab: &Lab, deficit_mib: i64) -> Agent {
    lab.start_agent(&format!("--eviction-hard={}", threshold_with_deficit(lab, deficit_mib)))
}

/// The flag that gives an agent the kubelet's default thresholds on a node whose kubelet has none. They count as
/// inherited, because the file sets no threshold.
pub fn format_default_thresholds_flag(lab: &Lab) -> String {
    format!("--kubelet-config={}", lab.write_shared_file("defaults.yaml", "kind: KubeletConfiguration").display())
}

/// Starts an agent with `flags` and [`format_default_thresholds_flag`].
#[track_caller]
pub fn start_default_agent(lab: &Lab, flags: &str) -> Agent {
    lab.start_agent(&format!("{} {flags}", format_default_thresholds_flag(lab)))
}

/// The flag that sets the values of the kubelet's default thresholds explicitly.
pub fn format_explicit_thresholds_flag() -> String {
    format!("--eviction-hard=memory.available<{DEFAULT_THRESHOLD_MIB}Mi,{DEFAULT_DISK_THRESHOLDS}")
}

/// Starts the pod `steady`, which stays within its request and leaves `headroom_mib` above the default threshold.
#[track_caller]
pub fn fill_node(lab: &Lab, headroom_mib: i64) {
    lab.node().drop_page_cache();
    lab.fill_memory((DEFAULT_THRESHOLD_MIB + headroom_mib) * MIB);
}

/// A load that fills the node almost to the default threshold at once, and then crosses it gradually.
pub struct GradualLoad {
    total_mib: i64,
    /// For `jettison load`.
    pub arguments: String,
}

impl GradualLoad {
    /// It stops `deficit_mib` past the threshold, unless pods are evicted.
    pub fn new(lab: &Lab, deficit_mib: i64, mib_per_second: i64) -> Self {
        const INITIAL_HEADROOM_MIB: i64 = 50;
        lab.node().drop_page_cache();
        let headroom_mib = read_available_memory_mib(lab) - DEFAULT_THRESHOLD_MIB;
        let (total_mib, initial_mib) = (headroom_mib + deficit_mib, (headroom_mib - INITIAL_HEADROOM_MIB).max(1));
        Self {
            total_mib,
            arguments: format!("memory {total_mib}Mi --at-once {initial_mib}Mi --rate {mib_per_second}Mi"),
        }
    }

    /// The pod `growing`, whose request covers the load, so that the ranking selects the victims.
    pub fn into_pod(self) -> Pod {
        self.add_request(Pod::load("growing", &self.arguments))
    }

    /// Gives `pod` a request that covers the load.
    pub fn add_request(&self, pod: Pod) -> Pod {
        const REQUEST_MARGIN_MIB: i64 = 20;
        pod.request("memory", &format!("{}Mi", self.total_mib + REQUEST_MARGIN_MIB))
    }
}

/// The start of the kubelet's eviction message. `resource` is the kubelet's name for it.
pub fn low_resource_message(resource: &str) -> String {
    format!("The node was low on resource: {resource}. ")
}

/// Waits until jettison has killed and reported the pod, and asserts that pressure on `resource` was the cause.
#[track_caller]
pub fn wait_until_evicted_for(lab: &Lab, name: &str, resource: &str) -> Object {
    let pod = lab.wait_until_evicted(name);
    assert!(pod.message().starts_with(&low_resource_message(resource)), "{pod}");
    assert!(pod.is_condition_true("DisruptionTarget"), "{pod}");
    pod
}

#[track_caller]
pub fn wait_for_node_condition(lab: &Lab, condition_type: &str) {
    wait_until(&format!("the node condition {condition_type} is True"), || {
        lab.get_object("node/node").is_condition_true(condition_type)
    });
}
