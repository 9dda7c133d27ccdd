//! Pressure in which the first-ranked pod is the wrong victim, or in which the correct victim is easy to miss.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use jettison_lab::{Config, DamageMonitor, Fixture, Lab, MIB, Pod, Resource, Test, json, wait_until};

use crate::support::{
    DEFAULT_THRESHOLD_MIB, GradualLoad, SMALL_DEFICIT_MIB, fill_node, read_available_memory_mib, start_default_agent,
    wait_for_node_condition, wait_until_evicted_for,
};

/// More than the bystander uses, so that its eviction would not end the pressure.
const LARGE_DEFICIT_MIB: i64 = 60;

pub fn list_tests() -> Vec<Test> {
    vec![
        Test::shared(ignores_page_cache_burst),
        Test::shared(withholds_eviction_when_critical_pod_uses_memory),
        Test::shared(withholds_eviction_when_daemon_uses_memory),
        Test::shared(withholds_eviction_when_host_path_uses_disk),
        Test::shared(waits_for_release_of_tmpfs).in_core_set(),
        Test::shared(waits_for_overdue_release_of_tmpfs),
        Test::shared(waits_for_release_of_shared_memory),
        Test::shared(thaws_frozen_victim),
        Test::shared(evicts_only_enough_pods_for_pod_growing_within_request).in_core_set(),
        Test::shared(tolerates_spike_past_inherited_threshold).in_core_set(),
        Test::shared(evicts_high_priority_runaway_and_no_other_pod).in_core_set(),
        Test::shared(stops_after_ineffective_evictions_but_evicts_leak),
        Test::shared(evicts_leak_on_node_full_of_page_cache).in_core_set(),
        Test::consuming(evicts_pod_that_causes_node_thrashing),
    ]
}

/// A node with the pod `bystander`, which ranks directly after each test's victims for both memory and disk.
struct BystanderNode {
    damage: DamageMonitor,
    lab: Lab,
}

impl Fixture for BystanderNode {
    fn start() -> Self {
        let lab = Lab::start(Config { node_mib: 1024, ..Config::without_kubelet_eviction() });
        let damage = DamageMonitor::start(&lab, &["bystander"]);
        let script = "dd if=/dev/zero of=/tmp/file bs=1M count=20; exec jettison load memory 40Mi";
        lab.start_load_pods([Pod::shell("bystander", script)]);
        Self { damage, lab }
    }

    fn finish_test(&self) {
        self.damage.assert_no_damage(&self.lab);
        // The next test derives its load from the available amount, which a teardown would still change.
        self.lab.wait_until_idle();
    }
}

/// `memory.stat` can show new page cache seconds after the usage counter does.
fn ignores_page_cache_burst(BystanderNode { lab, .. }: &BystanderNode) {
    /// About 200 MiB of 4 KiB pages, which is more than the node has available.
    const MIN_FAULT_COUNT: i64 = 50_000;
    lab.start_pods([Pod::deferred_load("scanner", "cache 600Mi")]);
    fill_node(lab, 40);
    let mut agent = start_default_agent(lab, "");
    let initial_fault_count = lab.node().read_pod_major_faults();
    lab.trigger_load("scanner");
    wait_until("the scanner has read 200 MiB or a pod is evicted", || {
        !agent.read_victims().is_empty() || lab.node().read_pod_major_faults() > initial_fault_count + MIN_FAULT_COUNT
    });
    assert!(!lab.get_object("node/node").is_condition_true("JettisonMemoryPressure"));
    agent.stop_and_assert_victims(&[]);
    lab.terminate_pod("scanner");
    lab.terminate_pod("steady");
}

fn withholds_eviction_when_critical_pod_uses_memory(BystanderNode { lab, .. }: &BystanderNode) {
    lab.start_pods([Pod::deferred_load("second-consumer", "memory 200Mi --rate 20Mi")]);
    let mut agent = start_default_agent(lab, "");
    lab.start_load_pods([Pod::load("critical", &GradualLoad::new(lab, LARGE_DEFICIT_MIB, 60).arguments).critical()]);
    agent.wait_for_event_with("withheld", json!({"namespace": "default", "pod": "critical"}));
    wait_until("the node has an EvictionWithheld event", || !lab.list_events("node", "EvictionWithheld").is_empty());
    wait_for_node_condition(lab, "JettisonMemoryPressure");
    lab.assert_undisrupted("second-consumer");

    // A pod that adds to the pressure is still evicted.
    lab.trigger_load("second-consumer");
    wait_until_evicted_for(lab, "second-consumer", "memory");
    assert_eq!(agent.read_events("withheld").len(), 1, "`withheld` is logged at most once a minute");
    agent.stop_and_assert_victims(&["second-consumer"]);
    lab.assert_undisrupted("critical");
    lab.terminate_pod("critical");
}

fn withholds_eviction_when_daemon_uses_memory(BystanderNode { lab, .. }: &BystanderNode) {
    let mut agent = start_default_agent(lab, "");
    let mut daemon = lab.start_load_daemon("host-daemon", &GradualLoad::new(lab, LARGE_DEFICIT_MIB, 60).arguments);
    let event = agent.wait_for_event("withheld");
    assert!(event.to_string().contains("host-daemon"), "the consumer is not named: {event}");
    agent.stop_and_assert_victims(&[]);
    daemon.stop();
}

fn withholds_eviction_when_host_path_uses_disk(BystanderNode { lab, .. }: &BystanderNode) {
    lab.start_pods([Pod::deferred_load("writer", "disk 300Mi --rate 50Mi")]);
    let filler_file = lab.node().fill_disk(Resource::Nodefs, 250 * MIB);
    let mut agent = start_default_agent(lab, "");
    // It leaves 110 MiB, which is more than the bystander's file short of `imagefs.available<15%`.
    let host_writer = Pod::load("host-path", "disk 140Mi --rate 100Mi --dir /data").host_path("/var/lib/host-path");
    lab.start_load_pods([host_writer.critical()]);
    let event = agent.wait_for_event("withheld");
    assert!(event.to_string().contains("critical pod default/host-path"), "the writer is not named: {event}");

    // A pod that adds to the pressure is still evicted.
    lab.trigger_load("writer");
    wait_until_evicted_for(lab, "writer", "ephemeral-storage");
    agent.stop_and_assert_victims(&["writer"]);
    lab.terminate_pod("host-path");
    fs::remove_file(filler_file).unwrap();
}

/// Makes a pod within its request grow past the threshold. The running pod `name` must be the only victim.
#[track_caller]
fn assert_only_victim_of_gradual_crossing(lab: &Lab, name: &str) {
    let mut agent = start_default_agent(lab, "");
    lab.start_load_pods([GradualLoad::new(lab, SMALL_DEFICIT_MIB, 30).into_pod()]);
    lab.wait_until_torn_down(&wait_until_evicted_for(lab, name, "memory"));
    wait_until("the victim's memory is released", || read_available_memory_mib(lab) > DEFAULT_THRESHOLD_MIB);
    agent.stop_and_assert_victims(&[name]);
    lab.terminate_pod("growing");
}

/// Until the kubelet removes the victim's files, the deficit appears to remain.
fn waits_for_release_of_tmpfs(BystanderNode { lab, .. }: &BystanderNode) {
    lab.start_load_pods([build_tmpfs_pod("tmpfs")]);
    assert_only_victim_of_gradual_crossing(lab, "tmpfs");
}

fn waits_for_overdue_release_of_tmpfs(BystanderNode { lab, .. }: &BystanderNode) {
    /// Longer than the agent's waits for the container status and for the cgroup's removal together.
    const KUBELET_DELAY: Duration = Duration::from_secs(70);
    let name = "overdue-tmpfs";
    lab.start_load_pods([build_tmpfs_pod(name)]);
    let mut agent = start_default_agent(lab, "");
    let load = GradualLoad::new(lab, SMALL_DEFICIT_MIB, 30);
    lab.start_pods([load.add_request(Pod::deferred_load("growing-later", &load.arguments))]);
    let suspended_kubelet = lab.suspend_kubelet();
    lab.trigger_load("growing-later");
    agent.wait_for_event("reported");
    sleep(KUBELET_DELAY);
    assert!(read_available_memory_mib(lab) < DEFAULT_THRESHOLD_MIB, "the pressure ended without the kubelet");
    drop(suspended_kubelet);
    lab.wait_until_torn_down(&wait_until_evicted_for(lab, name, "memory"));
    agent.stop_and_assert_victims(&[name]);
    lab.terminate_pod("growing-later");
}

fn build_tmpfs_pod(name: &str) -> Pod {
    Pod::load(name, "disk 150Mi --dir /data").volume(json!({"emptyDir": {"medium": "Memory"}}))
}

fn waits_for_release_of_shared_memory(BystanderNode { lab, .. }: &BystanderNode) {
    lab.start_load_pods([Pod::load("shm", "disk 62Mi --dir /dev/shm")]);
    assert_only_victim_of_gradual_crossing(lab, "shm");
}

fn thaws_frozen_victim(BystanderNode { lab, .. }: &BystanderNode) {
    lab.start_load_pods([Pod::load("frozen", "memory 150Mi")]);
    lab.freeze_pod(&lab.get_pod("frozen"));
    assert_only_victim_of_gradual_crossing(lab, "frozen");
}

fn evicts_only_enough_pods_for_pod_growing_within_request(BystanderNode { lab, .. }: &BystanderNode) {
    lab.kubectl("create priorityclass important --value=1000");
    let usage_mib = [("a", 130), ("b", 120), ("c", 110)];
    lab.start_load_pods(usage_mib.map(|(name, mib)| Pod::load(name, &format!("memory {mib}Mi"))));
    let mut agent = start_default_agent(lab, "");

    lab.start_load_pods([GradualLoad::new(lab, 190, 100).into_pod().priority_class("important")]);
    wait_until_evicted_for(lab, "a", "memory");
    wait_until_evicted_for(lab, "b", "memory");
    agent.stop_and_assert_victims(&["a", "b"]);
    for survivor in ["growing", "c"] {
        lab.assert_undisrupted(survivor);
        lab.terminate_pod(survivor);
    }
}

fn tolerates_spike_past_inherited_threshold(BystanderNode { lab, .. }: &BystanderNode) {
    /// 25 MiB past the default threshold of 100Mi.
    const MIN_AVAILABLE_MIB: i64 = 75;
    lab.start_pods([Pod::spike("spike").request("memory", "900Mi")]);
    let mut agent = start_default_agent(lab, "");
    let min_available = lab.run_spike(&lab.get_pod("spike"), MIN_AVAILABLE_MIB * MIB);
    assert!(min_available < DEFAULT_THRESHOLD_MIB * MIB, "the spike did not cross the threshold");
    agent.stop_and_assert_victims(&[]);
    lab.terminate_pod("spike");
}

fn evicts_high_priority_runaway_and_no_other_pod(BystanderNode { lab, .. }: &BystanderNode) {
    lab.kubectl("create priorityclass runaway --value=1000");
    let mut agent = start_default_agent(lab, "");
    lab.create_object(Pod::load("runaway", "memory 1Gi --rate 300Mi").priority_class("runaway"));
    wait_until_evicted_for(lab, "runaway", "memory");
    assert!(agent.read_log().contains("The consumer is pod default/runaway"));
    agent.stop_and_assert_victims(&["runaway"]);
}

fn stops_after_ineffective_evictions_but_evicts_leak(BystanderNode { lab, .. }: &BystanderNode) {
    /// The time that the agent is given to wrongly evict the third pod.
    const OBSERVATION_WINDOW: Duration = Duration::from_secs(1);
    // The node's /run is a tmpfs, so these pods' files keep using memory after the pods are evicted.
    let build_writer = |(name, mib)| Pod::load(name, &format!("disk {mib}Mi --dir /data")).host_path("/run/retained");
    lab.create_object(Pod::deferred_load("leak", "memory 400Mi --rate 100Mi"));
    lab.start_load_pods([("first", 100), ("second", 90), ("third", 80)].map(build_writer));
    lab.wait_until_started("leak");
    let mut agent = start_default_agent(lab, "");
    // Otherwise this pod, which is much larger than the victims, would be the third.
    lab.start_load_pods([GradualLoad::new(lab, SMALL_DEFICIT_MIB, 30).into_pod().critical()]);
    agent.wait_for_event_with("withheld", json!({"reason": "no_relief"}));
    assert_eq!(agent.read_victims(), ["first", "second"]);

    lab.trigger_load("leak");
    wait_until_evicted_for(lab, "leak", "memory");
    // The deficit is the same as before the leak, so evicting the third pod would still be ineffective.
    sleep(OBSERVATION_WINDOW);
    agent.stop_and_assert_victims(&["first", "second", "leak"]);
    lab.terminate_pod("third");
    lab.terminate_pod("growing");
    lab.run_node_script("rm /run/retained/*");
}

fn evicts_leak_on_node_full_of_page_cache(BystanderNode { lab, .. }: &BystanderNode) {
    let initial_mib = read_available_memory_mib(lab);
    lab.start_load_pods([Pod::file_reader("reader", initial_mib - 200)]);
    assert!(read_available_memory_mib(lab) < initial_mib / 2, "the reader's page cache is not in the working set");
    let mut agent = start_default_agent(lab, "");
    lab.create_object(Pod::load("fast-leak", "memory 1Gi --rate 500Mi"));
    wait_until_evicted_for(lab, "fast-leak", "memory");
    agent.stop_and_assert_victims(&["fast-leak"]);
    lab.terminate_pod("reader");
}

fn evicts_pod_that_causes_node_thrashing(BystanderNode { lab, damage }: BystanderNode) {
    lab.fill_memory(180 * MIB);
    let mut agent = start_default_agent(&lab, "");
    // With this priority it ranks after the bystander.
    lab.kubectl("create priorityclass thrashing --value=1000");
    lab.create_object(Pod::load("thrashing", "cache 1Gi").priority_class("thrashing"));
    wait_until_evicted_for(&lab, "thrashing", "memory");
    agent.stop_and_assert_victims(&["thrashing"]);
    lab.assert_undisrupted("steady");
    damage.assert_no_damage(&lab);
}
