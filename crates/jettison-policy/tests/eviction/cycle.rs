//! The eviction cycle: thresholds, victims, grace periods and node-level reclaim.

use jettison_policy::*;

use crate::simulation::*;

fn simulate_disk_threshold(policy: Policy, available_mi: u64, pods: Vec<SimulatedPod>) -> Simulation {
    Simulation::new(create_hard_settings("nodefs.available", "200Mi"), policy, available_mi, pods)
}

fn simulate_soft_threshold(max_pod_grace: f64, available_mi: u64, pods: Vec<SimulatedPod>) -> Simulation {
    let raw = RawSettings {
        soft: create_map(&[("memory.available", "500Mi")]),
        soft_grace: [("memory.available".to_owned(), seconds(30.0))].into(),
        max_pod_grace: seconds(max_pod_grace),
        ..create_hard_settings("memory.available", "100Mi")
    };
    Simulation::new(raw, Policy::Jettison, available_mi, pods)
}

#[test]
fn meets_threshold_only_strictly_below_it() {
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 100, vec![simulate_pod("a", 0, 0, 500)]);
    assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS);
    simulation.node.host += 1;
    assert_eq!(simulation.run(0.01).victims(), ["a"]);
}

#[test]
fn ignores_single_outlier_and_impossible_readings() {
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 500, vec![simulate_pod("a", 0, 0, 500)]);
    for (available, capacity) in [(0, CAPACITY), (0, 0), (2, 1), (0, 50 * MI)] {
        simulation.node.outlier = Some(Reading { available, capacity });
        assert_eq!(simulation.run(1.0).victims(), NO_VICTIMS);
    }
    simulation.node.signals.clear();
    simulation.node.host = CAPACITY;
    assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS);
}

#[test]
fn only_kubelet_policy_enforces_threshold_at_capacity() {
    for (policy, victims) in [(Policy::Jettison, &[][..]), (Policy::Kubelet, &["a"])] {
        let mut simulation = Simulation::new(
            create_hard_settings("memory.available", "100.0%"),
            policy,
            500,
            vec![simulate_pod("a", 0, 0, 500)],
        );
        assert_eq!(simulation.run(60.0).victims(), victims);
    }
}

#[test]
fn waits_for_slow_release_without_second_eviction() {
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        50,
        vec![simulate_pod("slow", 0, 0, 500).releasing(5), simulate_pod("b", 0, 0, 400)],
    );
    assert_eq!(simulation.run(120.0).victims(), ["slow"]);
}

#[test]
fn selects_next_pod_after_timeout_of_stuck_victim() {
    for (policy, timeout) in [(Policy::Jettison, 300.0), (Policy::Kubelet, 30.0)] {
        let pods = vec![simulate_pod("stuck", 0, 0, 500).releasing(0), simulate_pod("b", 0, 0, 400)];
        let mut simulation = simulate_memory_threshold(policy, 90, pods);
        assert_eq!(simulation.run(timeout - 1.0).victims(), ["stuck"]);
        assert_eq!(simulation.run(10.0).victims(), ["stuck", "b"]);
    }
}

#[test]
fn does_not_await_overdue_release_of_nearly_exhausted_resource() {
    let pods = vec![simulate_pod("stuck", 0, 0, 500).releasing(0), simulate_pod("b", 0, 0, 400)];
    assert_eq!(simulate_memory_threshold(Policy::Jettison, 10, pods).run(40.0).victims(), ["stuck", "b"]);
}

#[test]
fn evicts_leak_when_pressure_worsens_during_overdue_release() {
    let pods = vec![simulate_pod("stuck", 0, 0, 500).releasing(0), simulate_pod("leak", 0, 0, 10)];
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 99, pods);
    assert_eq!(simulation.run(100.0).victims(), ["stuck"]);
    simulation.node.get_pod("leak").growth = 1000 * MI;
    assert_eq!(simulation.run(5.0).victims(), ["stuck", "leak"]);
    assert!(simulation.min_available > 40 * MI);
}

#[test]
fn evicts_leak_when_pressure_worsens_during_release() {
    let pods = vec![simulate_pod("stuck", 0, 0, 500).releasing(0), simulate_pod("leak", 0, 0, 10)];
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 99, pods);
    simulation.run(0.1).node.get_pod("leak").growth = 1000 * MI;
    assert_eq!(simulation.run(5.0).victims(), ["stuck", "leak"]);
    assert!(simulation.min_available > 40 * MI);
}

#[test]
fn kubelet_policy_evaluates_nothing_until_victim_is_cleaned_up() {
    let pods = vec![simulate_pod("first", 0, 0, 500), simulate_pod("leak", 0, 0, 10).growing(100)];
    let mut simulation = simulate_memory_threshold(Policy::Kubelet, 110, pods);
    assert_eq!(simulation.run(2.0).victims(), ["first"]);
    assert_eq!(simulation.evictions().next().unwrap().1.stop, Stop::Graceful(seconds(2.0)));
    assert_eq!(simulation.min_available, 0);
}

#[test]
fn withholds_futile_evictions_unlike_kubelet_policy() {
    let pods = || {
        vec![simulate_pod("a", 0, 0, 20), simulate_pod("b", 0, 0, 10), simulate_pod("db", CRITICAL_PRIORITY, 0, 1500)]
    };
    assert_eq!(simulate_memory_threshold(Policy::Kubelet, 30, pods()).run(120.0).victims(), ["a", "b"]);

    let mut simulation = simulate_memory_threshold(Policy::Jettison, 30, pods());
    assert_eq!(simulation.run(120.0).victims(), NO_VICTIMS);
    let [withheld] = simulation.withheld()[..] else { panic!("expected exactly one Withhold action") };
    assert!(withheld.to_string().ends_with("The largest consumer is critical pod default/db, with 1500Mi."));
    assert!(simulation.engine.conditions(simulation.now)[Condition::Memory]);

    simulation.node.get_pod("b").growth = 20 * MI;
    assert_eq!(simulation.run(10.0).victims(), ["b"]);
}

#[test]
fn skips_pod_below_min_usage() {
    let pods = || vec![simulate_pod("tiny", -5, 0, 1), simulate_pod("large", 10, 600, 500)];
    assert_eq!(simulate_memory_threshold(Policy::Jettison, 90, pods()).run(60.0).victims(), ["large"]);
    assert_eq!(simulate_memory_threshold(Policy::Kubelet, 90, pods()).run(60.0).victims(), ["tiny", "large"]);
}

#[test]
fn caps_min_usage_under_large_threshold() {
    let pods = vec![
        simulate_pod("tiny", -5, 0, 8),
        simulate_pod("writer", 0, 0, 20).growing(10),
        simulate_pod("archive", 10, 0, 900),
    ];
    let mut simulation =
        Simulation::new(create_hard_settings("nodefs.available", "900Mi"), Policy::Jettison, 901, pods);
    assert_eq!(simulation.run(10.0).victims(), ["writer"]);
    let (_, eviction) = simulation.evictions().next().unwrap();
    assert!(eviction.explanation().contains("ranks 2 of 3; the pods before it are skipped"));
}

#[test]
fn evicts_only_enough_low_priority_pods_for_growing_pod() {
    let low_priority = (0..5).map(|index| simulate_pod(&format!("low_priority-{index}"), 0, 0, 200));
    let mut simulation = simulate_memory_threshold(
        Policy::Jettison,
        150,
        low_priority.chain([simulate_pod("vip", 100, 500, 0).growing(400)]).collect(),
    );
    assert_eq!(simulation.run(1.0).victims(), ["low_priority-0", "low_priority-1"]);
}

#[test]
fn applies_minimum_reclaim_only_after_threshold_was_due() {
    let raw = RawSettings {
        minimum_reclaim: create_map(&[("memory.available", "300Mi")]),
        ..create_hard_settings("memory.available", "100Mi")
    };
    let pods = ["a", "b", "c"].map(|name| simulate_pod(name, 0, 0, 200));
    let mut simulation = Simulation::new(raw, Policy::Jettison, 150, pods.into());
    assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS);
    simulation.node.host += 60 * MI;
    assert_eq!(simulation.run(60.0).victims(), ["a", "b"]);
}

#[test]
fn soft_threshold_must_stay_met_for_whole_grace_period() {
    let mut simulation =
        simulate_soft_threshold(20.0, 400, vec![simulate_pod("a", 0, 0, 500), simulate_pod("b", 0, 0, 400)]);
    simulation.run(29.0).node.host -= 200 * MI;
    simulation.run(1.0).node.host += 200 * MI;
    assert_eq!(simulation.run(29.0).victims(), NO_VICTIMS);
    assert_eq!(simulation.run(120.0).victims(), ["a"]);
    let [(chosen, _), (killed, Action::Kill(_))] = &simulation.log[..] else { panic!("{:?}", simulation.log) };
    assert_eq!(*killed - *chosen, seconds(20.0));
}

#[test]
fn soft_victim_gets_smaller_grace_period_of_at_least_two_seconds() {
    for (own, most, expected) in
        [(Some(10.0), 60.0, 10.0), (Some(90.0), 60.0, 60.0), (None, 60.0, 60.0), (Some(30.0), 0.0, 2.0)]
    {
        let pod = Pod { termination_grace_period: own.map(seconds), ..create_pod("a", 0, &[]) }.into();
        let mut simulation =
            simulate_soft_threshold(most, 400, vec![SimulatedPod { pod, ..simulate_pod("a", 0, 0, 500) }]);
        assert_eq!(simulation.run(31.0).evictions().next().unwrap().1.stop, Stop::Graceful(seconds(expected)));
    }
}

#[test]
fn hard_threshold_ends_grace_period_without_second_eviction() {
    let mut simulation = simulate_soft_threshold(
        120.0,
        450,
        vec![simulate_pod("a", 0, 0, 500).growing(10), simulate_pod("b", 0, 0, 400)],
    );
    assert_eq!(simulation.run(40.0).victims(), ["a"]);
    assert_eq!(simulation.node.pods.len(), 1);
    assert!(simulation.min_available > 99 * MI);
}

#[test]
fn keeps_condition_for_transition_period() {
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 90, vec![simulate_pod("a", 0, 0, 500)]);
    simulation.run(299.0);
    assert_eq!(simulation.engine.conditions(simulation.now).into_array(), [true, false, false, false]);
    simulation.run(2.0);
    assert!(!simulation.engine.conditions(simulation.now)[Condition::Memory]);
}

#[test]
fn handles_memory_before_disk() {
    let raw = RawSettings {
        hard: create_map(&[("nodefs.available", "1Gi"), ("memory.available", "100Mi")]),
        ..RawSettings::default()
    };
    let mut simulation = Simulation::new(raw, Policy::Jettison, 90, vec![simulate_pod("a", 0, 0, 1500)]);
    let (_, first) = simulation.run(1.0).evictions().next().unwrap();
    assert_eq!(first.violation().unwrap().resource(), Resource::Memory);
}

#[test]
fn runs_node_reclaim_before_evicting() {
    for (garbage_mi, victims) in [(100, &[][..]), (20, &["a"])] {
        let mut simulation = simulate_disk_threshold(Policy::Jettison, 150, vec![simulate_pod("a", 0, 0, 500)]);
        simulation.node.garbage = garbage_mi * MI;
        assert_eq!(simulation.run(60.0).victims(), victims);
        let Action::Reclaim(reclaim) = &simulation.log[0].1 else { panic!("{:?}", simulation.log) };
        assert_eq!(
            (reclaim.steps, reclaim.target_available),
            (&[ReclaimStep::Containers, ReclaimStep::Images][..], Some(200 * MI))
        );
    }
}

#[test]
fn kubelet_policy_evicts_after_reclaim_for_threshold_in_grace_period() {
    for (policy, victims) in [(Policy::Kubelet, &["a"][..]), (Policy::Jettison, &[])] {
        let raw = RawSettings {
            soft: create_map(&[("memory.available", "1Gi")]),
            soft_grace: [("memory.available".to_owned(), seconds(3600.0))].into(),
            ..create_hard_settings("nodefs.available", "200Mi")
        };
        let mut simulation = Simulation::new(raw, policy, 150, vec![simulate_pod("a", 0, 0, 500)]);
        simulation.node.garbage = 100 * MI;
        assert_eq!(simulation.run(60.0).victims(), victims);
    }
}

#[test]
fn evicts_writer_while_runtime_hangs() {
    let mut simulation =
        simulate_disk_threshold(Policy::Jettison, 300, vec![simulate_pod("writer", 0, 0, 100).growing(500)]);
    simulation.node.runtime_hangs = true;
    assert_eq!(simulation.run(5.0).victims(), ["writer"]);
    assert!(simulation.min_available > 80 * MI);
}

#[test]
fn waits_for_disk_scan_only_if_it_could_change_victim() {
    let partly_scanned =
        |usage_mi, unscanned_mi| SimulatedPod { unscanned: unscanned_mi * MI, ..simulate_pod("large", 0, 0, usage_mi) };
    assert_eq!(
        simulate_disk_threshold(Policy::Jettison, 150, vec![partly_scanned(300, 290), simulate_pod("b", 0, 0, 400)])
            .run(1.0)
            .victims(),
        ["b"]
    );

    let mut simulation =
        simulate_disk_threshold(Policy::Jettison, 150, vec![partly_scanned(900, 890), simulate_pod("b", 0, 0, 400)]);
    assert_eq!(simulation.run(5.0).victims(), NO_VICTIMS);
    simulation.node.get_pod("large").unscanned = 0;
    assert_eq!(simulation.run(1.0).victims(), ["large"]);

    let mut simulation = simulate_disk_threshold(
        Policy::Jettison,
        150,
        vec![partly_scanned(900, 890), simulate_pod("writer", 0, 0, 400).growing(100)],
    );
    assert_eq!(simulation.run(1.0).victims(), ["writer"], "the wait for the scan must end before the disk is full");
}

#[test]
fn reports_reason_and_timer_of_each_wait() {
    let get_wait = |simulation: &mut Simulation, elapsed| {
        let engine = &simulation.run(elapsed).engine;
        (engine.wait_reasons().find_map(|(_, reason)| reason), engine.next_timer())
    };
    let slow_pod = || vec![simulate_pod("a", 0, 0, 500).releasing(1)];
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 500, slow_pod());
    assert_eq!(get_wait(&mut simulation, 1.0), (None, Timer::Headroom));
    let mut simulation = simulate_soft_threshold(20.0, 400, slow_pod());
    assert_eq!(get_wait(&mut simulation, 1.0).0, Some(WaitReason::SoftGracePeriod));
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 50, slow_pod());
    assert_eq!(get_wait(&mut simulation, 1.0), (Some(WaitReason::PendingRelease), Timer::Wait));
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 50, Vec::new());
    assert_eq!(get_wait(&mut simulation, 0.5), (Some(WaitReason::Withheld), Timer::Wait));
    let mut simulation = simulate_memory_threshold(Policy::Kubelet, 50, slow_pod());
    assert_eq!(get_wait(&mut simulation, 1.5), (Some(WaitReason::VictimCleanup), Timer::TerminationGracePeriod));
    let mut simulation = simulate_disk_threshold(Policy::Jettison, 150, slow_pod());
    simulation.node.runtime_hangs = true;
    assert_eq!(get_wait(&mut simulation, 1.0), (Some(WaitReason::NodeReclaim), Timer::Wait));
}
