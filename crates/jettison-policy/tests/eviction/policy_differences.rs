//! Cases in which the kubelet's readings or rules would evict the wrong pod, or none.

use jettison_policy::*;

use crate::simulation::*;

fn create_cache_reader(cache_mi: u64) -> SimulatedPod {
    SimulatedPod { cache: cache_mi * MI, ..simulate_pod("reader", 0, 0, cache_mi + 20) }
}

fn create_unknown_pod(usage_mi: u64) -> SimulatedPod {
    SimulatedPod {
        pod: Pod { origin: Origin::Unknown, ..create_pod("new", 0, &[]) }.into(),
        ..simulate_pod("new", 0, 0, usage_mi)
    }
}

#[test]
fn reclaims_page_cache_before_kubelet_reading_crosses() {
    assert_eq!(
        simulate_memory_threshold(Policy::Kubelet, 50, vec![create_cache_reader(900)]).run(10.0).victims(),
        ["reader"]
    );
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 50, vec![create_cache_reader(900)]);
    assert_eq!(simulation.run(10.0).victims(), NO_VICTIMS);
    assert_eq!(simulation.node.available(), 200 * MI);
    assert!(!simulation.engine.conditions(simulation.now)[Condition::Memory]);

    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        400,
        vec![create_cache_reader(900), simulate_pod("app", 0, 0, 0).growing(500)],
    );
    assert_eq!(simulation.run(2.0).victims(), NO_VICTIMS);
    assert!(simulation.min_available > 100 * MI);
}

#[test]
fn evicts_leak_on_node_full_of_cache() {
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        50,
        vec![create_cache_reader(900), simulate_pod("leak", 0, 0, 0).growing(1000)],
    );
    assert_eq!(simulation.run(10.0).victims(), ["leak"]);
}

#[test]
fn evicts_for_sustained_refaults_only_on_nearly_full_node() {
    let mut roomy = simulate_memory_threshold(Policy::Jettison, 160, vec![create_cache_reader(900)]);
    roomy.node.major_faults_per_second = 5000;
    assert_eq!(roomy.run(60.0).victims(), NO_VICTIMS);

    let mut full = simulate_memory_threshold(
        Policy::Jettison,
        160,
        vec![
            SimulatedPod { inactive_cache: 120 * MI, major_faults: 1 << 20, ..create_cache_reader(20) },
            simulate_pod("app", 0, 0, 100),
        ],
    );
    full.node.major_faults_per_second = 5000;
    assert_eq!(full.run(4.0).victims(), NO_VICTIMS);
    assert_eq!(full.run(60.0).victims(), ["reader"]);
}

#[test]
fn huge_pages_and_kernel_memory_are_not_available() {
    for (policy, victims) in [(Policy::Kubelet, &[][..]), (Policy::Jettison, &["a"])] {
        let mut simulation = simulate_memory_threshold(policy, 600, vec![simulate_pod("a", 0, 0, 300)]);
        simulation.node.kernel_reserved = 512 * MI;
        assert_eq!(simulation.run(10.0).victims(), victims);
    }
}

#[test]
fn swap_counts_in_ranking_but_not_as_release() {
    let pods =
        || vec![SimulatedPod { swap: 900 * MI, ..simulate_pod("swapper", 0, 0, 30) }, simulate_pod("b", 0, 0, 300)];
    assert_eq!(simulate_memory_threshold(Policy::Kubelet, 90, pods()).run(10.0).victims(), ["b"]);
    assert_eq!(simulate_memory_threshold(Policy::Jettison, 90, pods()).run(10.0).victims(), ["swapper"]);
    assert_eq!(simulate_memory_threshold(Policy::Jettison, 50, pods()).run(10.0).victims(), ["swapper", "b"]);
}

#[test]
fn after_ineffective_evictions_evicts_only_growing_or_larger_pod() {
    let unreleasing = ["a", "b", "c", "d"]
        .map(|name| SimulatedPod { leaks_usage_to_host: true, ..simulate_pod(name, 0, 0, 100).releasing(0) });
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 80, unreleasing.into());
    assert_eq!(simulation.run(600.0).victims(), ["a", "b"]);
    assert_eq!(simulation.withheld()[0].reason, WithheldReason::Ineffective);

    simulation.node.pods.push(simulate_pod("leak", 0, 0, 0).growing(100));
    assert_eq!(simulation.run(600.0).victims(), ["a", "b", "leak"]);

    simulation.node.host -= 300 * MI;
    simulation.node.pods.push(simulate_pod("large", 5, 0, 300));
    assert_eq!(simulation.run(600.0).victims(), ["a", "b", "leak", "large"]);
}

#[test]
fn pod_growth_does_not_make_evictions_ineffective() {
    let low_priority = (0..30).map(|index| simulate_pod(&format!("low_priority-{index}"), 0, 0, 20).releasing(500));
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        110,
        low_priority.chain([simulate_pod("vip", 100, 500, 0).growing(2000)]).collect(),
    );
    let victims = simulation.run(0.2).victims();
    assert!((19..=21).contains(&victims.len()) && !victims.contains(&"vip"), "{victims:?}");
}

#[test]
fn defers_eviction_while_unknown_pod_ranks_first() {
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        90,
        vec![create_unknown_pod(500).growing(10), simulate_pod("old", 0, 0, 300)],
    );
    assert_eq!(simulation.run(5.0).victims(), NO_VICTIMS);
    assert_eq!(simulation.withheld()[0].reason, WithheldReason::UnknownPod);
    simulation.node.get_pod("new").pod = create_pod("new", 0, &[]).into();
    assert_eq!(simulation.run(60.0).victims(), ["new"]);
}

#[test]
fn unknown_pod_defers_eviction_only_until_growth_or_timeout() {
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        110,
        vec![create_unknown_pod(900), simulate_pod("leak", 0, 0, 100).growing(1000)],
    );
    assert_eq!(simulation.run(1.0).victims(), ["leak"]);
    assert!(simulation.min_available > 80 * MI);
    assert_eq!(
        simulate_memory_threshold(Policy::Jettison, 90, vec![create_unknown_pod(900), simulate_pod("old", 0, 0, 100)])
            .run(32.0)
            .victims(),
        ["old"]
    );
}

#[test]
fn withholds_for_allocatable_signal_while_node_signal_is_withheld() {
    let hard = create_map(&[("memory.available", "100Mi"), ("allocatableMemory.available", "100Mi")]);
    let pods = vec![simulate_pod("db", CRITICAL_PRIORITY, 0, 1928), simulate_pod("a", 0, 0, 40)];
    let mut simulation = Simulation::new(RawSettings { hard, ..RawSettings::default() }, Policy::Jettison, 30, pods);
    assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS);
    simulation.node.get_pod("a").growth = 10 * MI;
    assert_eq!(simulation.run(2.0).victims(), ["a"]);
}

#[test]
fn suspends_cleanup_timeout_while_report_is_pending() {
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        90,
        vec![simulate_pod("tmpfs", 0, 0, 500).releasing(0), simulate_pod("b", 0, 0, 400)],
    );
    simulation.node.api_is_down = true;
    assert_eq!(simulation.run(400.0).victims(), ["tmpfs"]);
}

#[test]
fn cache_counted_as_used_is_charged_to_its_pod() {
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        95,
        vec![create_cache_reader(24), simulate_pod("bystander", 0, 0, 40)],
    );
    assert_eq!(simulation.run(1.0).victims(), ["reader"]);
}

#[test]
fn cache_counted_as_used_is_part_of_pending_release() {
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        70,
        vec![create_cache_reader(24).releasing(20), simulate_pod("bystander", 0, 0, 40)],
    );
    assert_eq!(simulation.run(5.0).victims(), ["reader"]);
}
