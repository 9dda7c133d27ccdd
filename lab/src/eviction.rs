//! Waits and assertions on the result of an eviction.

use std::time::Duration;

use crate::cluster::Lab;
use crate::object::Object;
use crate::wait::{poll_with_timeout, wait_until};

/// Long enough for a restarted kubelet to resume tearing pods down.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(90);

impl Lab {
    /// Waits until the pod is terminal, and asserts that it is `Failed` and has no workload process.
    #[track_caller]
    pub fn wait_until_failed(&self, name: &str) -> Object {
        let pod = self.wait_for_pod(name, "is terminal", Object::is_terminal);
        assert_eq!(pod.phase(), "Failed", "{pod}");
        assert_eq!(self.node().list_workload_processes(&pod), [], "pod {name} is Failed but has processes");
        pod
    }

    /// Waits until the pod is `Failed` with reason `Evicted` and has jettison's eviction record.
    #[track_caller]
    pub fn wait_until_evicted(&self, name: &str) -> Object {
        self.wait_until_failed(name);
        // The phase is checked again, because a kubelet that attempts a restart briefly reverts it to Running.
        self.wait_for_pod(name, "is Evicted with an eviction record", |pod| {
            pod.phase() == "Failed" && pod.reason() == "Evicted" && pod.has_eviction_record()
        })
    }

    /// Waits until [`Object::is_eviction_reported`] is true.
    #[track_caller]
    pub fn wait_until_eviction_reported(&self, name: &str) -> Object {
        self.wait_until_failed(name);
        self.wait_for_pod(name, "has DisruptionTarget and an eviction record", Object::is_eviction_reported)
    }

    /// Waits until the agent's journal lists the pod.
    #[track_caller]
    pub fn wait_until_journaled(&self, name: &str) -> Object {
        let pod = self.get_pod(name);
        wait_until(&format!("the journal lists pod {name}"), || self.node().journal_has_pod(&pod));
        pod
    }

    /// Whether the pod is running, has never restarted and is not being evicted.
    /// It also checks the pod's cgroup, because the status lags behind a kill.
    pub fn is_undisrupted(&self, name: &str) -> bool {
        let pod = self.get_pod(name);
        let is_marked = pod.is_condition_true("DisruptionTarget") || pod.has_eviction_record();
        let is_alive = !self.node().list_workload_processes(&pod).is_empty() && !self.node().are_forks_blocked(&pod);
        pod.phase() == "Running" && pod.restart_count() == 0 && is_alive && !is_marked
    }

    #[track_caller]
    pub fn assert_undisrupted(&self, name: &str) {
        assert!(self.is_undisrupted(name), "pod {name} was disrupted: {}", self.get_pod(name));
    }

    /// Waits until no cgroup has `pids.max=0`, no jettison taint remains, and only running pods have a shim.
    /// Returns a description of each leftover that remains at the timeout.
    pub fn wait_for_cleanup(&self) -> Vec<String> {
        let mut leftovers = Vec::new();
        poll_with_timeout(CLEANUP_TIMEOUT, || {
            leftovers = self.list_leftovers();
            leftovers.is_empty().then_some(())
        });
        leftovers
    }

    fn list_leftovers(&self) -> Vec<String> {
        let blocked_cgroups = self.node().list_fork_blocked_cgroups();
        let mut leftovers: Vec<_> = blocked_cgroups.iter().map(|name| format!("pids.max=0 in cgroup {name}")).collect();

        let node = self.get_object("node/node");
        let taint_keys = node.array_at("/spec/taints").iter().filter_map(|taint| taint["key"].as_str());
        leftovers.extend(taint_keys.filter(|key| key.contains("jettison")).map(|key| format!("taint {key}")));

        let running_count = self.list_objects("pods").iter().filter(|pod| !pod.is_terminal()).count();
        let shim_count = self.node().count_shims();
        if shim_count != running_count {
            leftovers.push(format!("{shim_count} shims for {running_count} running pods"));
        }
        leftovers
    }
}
