//! Which pods are evicted for each kind of consumer.

use jettison_policy::*;

use crate::simulation::*;

const SIGNALS: [&str; 4] = ["memory.available", "nodefs.available", "imagefs.inodesFree", "pid.available"];

/// A node 400Mi above an explicit threshold of 100Mi, after ten steady seconds.
fn simulate_steady_node(signal: &str, pods: Vec<SimulatedPod>) -> Simulation {
    let mut simulation = Simulation::new(create_hard_settings(signal, "100Mi"), Policy::Jettison, 500, pods);
    simulation.stops_at_exhaustion = true;
    simulation.run(10.0);
    simulation
}

fn simulate_consumer(signal: &str, mut pods: Vec<SimulatedPod>, consumer: SimulatedPod, rate_mi: u64) -> Simulation {
    pods.push(consumer);
    let mut simulation = simulate_steady_node(signal, pods);
    simulation.node.get_pod("consumer").growth = rate_mi * MI;
    simulation
}

#[test]
fn evicts_only_high_priority_runaway_and_explains_why() {
    for signal in SIGNALS {
        for rate_mi in [5, 40] {
            let mut simulation =
                simulate_consumer(signal, simulate_idle_pods(14, 20), simulate_pod("consumer", 1000, 0, 10), rate_mi);
            assert_eq!(simulation.run(100.0).victims(), ["consumer"], "{signal} at {rate_mi} Mi/s");
            let explanation = simulation.evictions().next().unwrap().1.explanation();
            assert!(explanation.contains("The consumer is pod default/consumer, which grew by"), "{explanation}");
            assert!(explanation.ends_with("would not have gained enough time."), "{explanation}");
        }
    }
}

/// The first victim's release cancels the node's growth since its eviction.
#[test]
fn spares_starting_pod_beside_second_runaway() {
    let starting = SimulatedPod { max_usage: 25 * MI, ..simulate_pod("starting", 0, 0, 1) };
    let pods = vec![starting, simulate_pod("second", 1000, 0, 10)];
    let mut simulation = simulate_consumer("memory.available", pods, simulate_pod("consumer", 0, 0, 10), 1000);
    assert_eq!(simulation.run(0.6).victims(), ["consumer"]);
    simulation.node.get_pod("starting").growth = 1000 * MI;
    simulation.node.get_pod("second").growth = 1000 * MI;
    assert_eq!(simulation.run(5.0).victims(), ["consumer", "second"]);
}

/// A sample just before the crossing leaves a window in which the starting pod has grown most.
#[test]
fn spares_pod_that_starts_just_before_runaway_crosses() {
    for rate_mi in [50, 100, 300] {
        for headroom_mi in (4..20).step_by(2) {
            let starting = SimulatedPod { max_usage: 20 * MI, ..simulate_pod("starting", 0, 0, 1) };
            let consumer = simulate_pod("consumer", 1000, 0, 10);
            let mut simulation = simulate_consumer("memory.available", vec![starting], consumer, rate_mi);
            simulation.run(f64::from(400 - headroom_mi) / rate_mi as f64);
            simulation.node.get_pod("starting").growth = 1000 * MI;
            assert_eq!(simulation.run(20.0).victims(), ["consumer"], "{rate_mi} Mi/s, {headroom_mi} Mi");
        }
    }
}

#[test]
fn does_not_blame_pod_that_grew_earlier_while_other_usage_shrank() {
    let pods = vec![simulate_pod("shrunk", 0, 900, 800), simulate_pod("grown", 0, 0, 10)];
    let mut simulation = simulate_consumer("memory.available", pods, simulate_pod("consumer", 1000, 0, 10), 0);
    simulation.node.get_pod("shrunk").usage -= 790 * MI;
    simulation.node.get_pod("grown").usage += 790 * MI;
    simulation.run(100.0).node.get_pod("consumer").growth = 1000 * MI;
    assert_eq!(
        simulation.run(0.5).evictions().next().unwrap().1.consumer().unwrap().pod.as_ref().unwrap().name,
        "consumer"
    );
}

#[test]
fn evicts_at_most_two_others_for_slow_runaway() {
    let consumer = simulate_pod("consumer", 1000, 0, 10);
    let mut simulation = simulate_consumer("memory.available", simulate_idle_pods(5, 200), consumer, 1);
    assert_eq!(simulation.run(1000.0).victims(), ["idle-00", "idle-01", "consumer"]);
}

#[test]
fn follows_ranking_when_others_cover_growth_up_to_limit() {
    for (limit, expected) in [("600Mi", "idle-00"), ("2Gi", "consumer")] {
        let limits = create_resource_list(&[("memory", limit)]);
        let consumer =
            simulate_pod("consumer", 1000, 0, 10).with_pod(|pod| pod.containers[0].resources.limits = limits);
        let consumer = SimulatedPod { max_usage: 600 * MI, ..consumer };
        let mut simulation = simulate_consumer("memory.available", simulate_idle_pods(5, 200), consumer, 200);
        assert_eq!(simulation.run(60.0).victims(), [expected]);
    }
}

#[test]
fn makes_room_for_pod_within_its_request_without_opening_breaker() {
    let consumer = SimulatedPod { max_usage: 600 * MI, ..simulate_pod("consumer", 0, 600, 10) };
    let mut simulation = simulate_consumer("memory.available", simulate_idle_pods(14, 20), consumer, 200);
    let victims = simulation.run(60.0).victims();
    assert!(victims.len() == 10 && !victims.contains(&"consumer"), "{victims:?}");
    assert_eq!(simulation.engine.breaker_state(), BreakerState::Closed);
}

#[test]
fn evicts_no_pod_for_fast_critical_runaway_and_names_it() {
    for signal in SIGNALS {
        let mut pods = simulate_idle_pods(14, 20);
        pods.push(simulate_pod("database", 0, 500, 400));
        let mut simulation = simulate_consumer(signal, pods, simulate_pod("consumer", CRITICAL_PRIORITY, 0, 10), 200);
        assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS, "{signal}");
        let withheld = simulation.withheld()[0];
        assert_eq!(withheld.reason, WithheldReason::ExternalConsumer);
        assert!(withheld.to_string().contains("The consumer is critical pod default/consumer"), "{withheld}");
    }
}

#[test]
fn evicts_no_pod_for_fast_growth_outside_pods() {
    for signal in SIGNALS {
        let mut simulation = simulate_steady_node(signal, simulate_idle_pods(14, 40));
        simulation.node.host_growth = 150 * MI;
        assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS, "{signal}");
        assert!(simulation.withheld()[0].to_string().contains("outside all pods"));
    }
}

#[test]
fn evicts_at_most_two_pods_above_their_request_for_slow_host_leak() {
    let mut pods = simulate_idle_pods(4, 150);
    pods.push(simulate_pod("database", -10, 500, 400));
    let mut simulation = simulate_steady_node("memory.available", pods);
    simulation.node.host_growth = MI;
    assert_eq!(simulation.run(2000.0).victims(), ["idle-00", "idle-01"]);
}

#[test]
fn ends_pressure_once_growth_outside_pods_has_stopped() {
    for (request_mi, expected) in [(0, &["app"][..]), (500, &[])] {
        let mut simulation = simulate_steady_node("nodefs.available", vec![simulate_pod("app", 0, request_mi, 300)]);
        simulation.node.host_growth = 150 * MI;
        assert_eq!(simulation.run(3.0).victims(), NO_VICTIMS);
        simulation.node.host_growth = 0;
        assert_eq!(simulation.run(60.0).victims(), expected);
    }
}

#[test]
fn consumer_that_has_stopped_survives_consecutive_evictions() {
    let settings = RawSettings {
        soft: create_map(&[("memory.available", "100Mi")]),
        soft_grace: [("memory.available".to_owned(), std::time::Duration::from_secs(20))].into(),
        minimum_reclaim: create_map(&[("memory.available", "30Mi")]),
        ..create_hard_settings("memory.available", "10Mi")
    };
    let pods = simulate_idle_pods(3, 50).into_iter().chain([simulate_pod("consumer", 1000, 0, 10)]).collect();
    let mut simulation = Simulation::new(settings, Policy::Jettison, 500, pods);
    simulation.run(10.0);
    simulation.node.get_pod("consumer").growth = 4400 * MI;
    simulation.run(0.1);
    simulation.node.get_pod("consumer").growth = 0;
    assert_eq!(simulation.run(60.0).victims(), ["idle-00", "idle-01"]);
}

#[test]
fn evicts_leak_that_starts_after_growth_outside_pods() {
    let mut simulation = simulate_steady_node("memory.available", vec![simulate_pod("app", 0, 500, 300)]);
    simulation.node.host += 410 * MI;
    assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS);
    simulation.node.get_pod("app").growth = 2 * MI;
    assert_eq!(simulation.run(60.0).victims(), ["app"]);
    assert!(simulation.min_available > 50 * MI);
}

#[test]
fn evicts_host_path_writer_and_no_idle_pod() {
    let writer =
        SimulatedPod { writes_to_host_path: true, leaks_usage_to_host: true, ..simulate_pod("consumer", 0, 0, 0) };
    let mut simulation = simulate_consumer("nodefs.available", simulate_idle_pods(4, 60), writer.releasing(0), 150);
    assert_eq!(simulation.run(600.0).victims(), ["consumer"]);
    assert!(simulation.min_available > 50 * MI);
}

#[test]
fn evicts_host_path_writer_even_within_its_storage_request() {
    let writer =
        SimulatedPod { writes_to_host_path: true, leaks_usage_to_host: true, ..simulate_pod("consumer", 0, 2000, 0) };
    let mut simulation = simulate_consumer("nodefs.available", simulate_idle_pods(4, 60), writer.releasing(0), 150);
    assert_eq!(simulation.run(60.0).victims(), ["consumer"]);
}

#[test]
fn evicts_each_pod_of_a_herd_and_no_idle_pod() {
    let mut pods = simulate_idle_pods(4, 200);
    pods.extend((0..10).map(|index| simulate_pod(&format!("leak-{index}"), 0, 0, 1)));
    let mut simulation = simulate_steady_node("memory.available", pods);
    simulation.node.pods[4..].iter_mut().for_each(|leak| leak.growth = 50 * MI);
    let victims = simulation.run(60.0).victims();
    assert!(victims.len() == 10 && victims.iter().all(|name| name.starts_with("leak")), "{victims:?}");
}

#[test]
fn evicts_deleted_pod_first_unless_critical() {
    for (priority, expected) in [(1000, "deleted"), (CRITICAL_PRIORITY, "idle-00")] {
        let mut pods = simulate_idle_pods(1, 200);
        pods.push(simulate_pod("deleted", priority, 500, 100).with_pod(|pod| pod.is_deleted = true));
        assert_eq!(simulate_memory_threshold(Policy::Jettison, 90, pods).run(10.0).victims(), [expected]);
    }
}

#[test]
fn constant_pod_does_not_grow_when_node_cache_stops_counting_as_available() {
    let with_cache = |name, cache_mi| SimulatedPod { cache: cache_mi * MI, ..simulate_pod(name, 0, 0, cache_mi + 5) };
    let mut simulation =
        simulate_memory_threshold(Policy::Jettison, 10, vec![with_cache("constant", 20), with_cache("other", 10)]);
    simulation.node.is_reclaiming = true;
    simulation.node.runtime_hangs = true;
    let other = simulation.run(5.0).node.get_pod("other");
    (other.cache, other.usage) = (0, 5 * MI);
    assert_eq!(simulation.run(60.0).victims(), NO_VICTIMS);
}

#[test]
fn kubelet_policy_evicts_second_leak_during_api_outage() {
    let pods = vec![simulate_pod("first", 0, 0, 500).releasing(0), simulate_pod("second", 0, 0, 10)];
    let mut simulation = simulate_memory_threshold(Policy::Kubelet, 99, pods);
    simulation.run(3.0).node.api_is_down = true;
    simulation.node.get_pod("second").growth = 5 * MI;
    assert_eq!(simulation.run(60.0).victims(), ["first", "second"]);
    assert!(simulation.min_available > 0);
}

#[test]
fn kill_for_memory_does_not_skip_garbage_collection_for_disk() {
    let hard = create_map(&[("memory.available", "500Mi"), ("nodefs.available", "200Mi")]);
    let pods = vec![simulate_pod("memory-victim", 0, 0, 20).releasing(0)];
    let mut simulation = Simulation::new(RawSettings { hard, ..RawSettings::default() }, Policy::Jettison, 490, pods);
    assert_eq!(simulation.run(1.0).victims(), ["memory-victim"]);
    simulation.node.host += 420 * MI;
    assert!(simulation.run(1.0).log.iter().any(|(_, action)| matches!(action, Action::Reclaim(_))));
}

#[test]
fn evicts_slow_leak_on_node_with_noisy_host() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut pods = vec![simulate_pod("database", 0, 900, 800)];
        pods.push(simulate_pod("leak", 0, 0, 5).growing(1));
        let mut simulation = simulate_memory_threshold(Policy::Jettison, 130, pods);
        let host = simulation.node.host;
        for _ in 0..400 {
            simulation.run(0.3).node.host = host + rng.u64(0..20) * MI;
        }
        assert_eq!(simulation.victims(), ["leak"], "seed {seed}");
        assert!(simulation.min_available > 60 * MI, "seed {seed}: {}", simulation.min_available / MI);
    }
}

#[test]
fn engine_that_adopts_stuck_victim_under_pressure_evicts_next_leak_and_no_idle_pod() {
    let stuck = SimulatedPod { is_killed: true, ..simulate_pod("stuck", 0, 0, 260).releasing(0) };
    let pods = vec![stuck, simulate_pod("idle", 0, 0, 50), simulate_pod("leak", 0, 0, 1)];
    let mut simulation = simulate_memory_threshold(Policy::Jettison, 70, pods);
    simulation.engine.adopt(simulation.now, "stuck".into(), Stop::Kill, &mut simulation.node);
    assert_eq!(simulation.run(2.0).victims(), NO_VICTIMS);
    simulation.node.get_pod("leak").growth = 100 * MI;
    assert_eq!(simulation.run(5.0).victims(), ["leak"]);
}

#[test]
fn follows_ranking_when_first_pod_exceeds_its_request_far_more_than_starting_pod() {
    for priority in [0, 1000] {
        let starting = SimulatedPod { max_usage: 520 * MI, ..simulate_pod("consumer", priority, 300, 10) };
        let mut simulation = simulate_consumer("memory.available", simulate_idle_pods(1, 1200), starting, 100);
        assert_eq!(simulation.run(60.0).victims(), ["idle-00"], "priority {priority}");
        let explanation = simulation.evictions().next().unwrap().1.explanation();
        assert!(explanation.ends_with("It exceeds its request by far less than this pod."), "{explanation}");
    }
}

#[test]
fn follows_ranking_when_consumer_has_stopped_before_threshold_is_due() {
    let consumer = SimulatedPod { max_usage: 420 * MI, ..simulate_pod("consumer", 1000, 0, 10) };
    let pods = simulate_idle_pods(3, 200).into_iter().chain([consumer]).collect();
    let settings = create_inherited_settings("memory.available", "100Mi");
    let mut simulation = Simulation::from_settings(settings, Policy::Jettison, 500, pods);
    simulation.run(10.0).node.get_pod("consumer").growth = 400 * MI;
    assert_eq!(simulation.run(60.0).victims(), ["idle-00"]);
}

#[test]
fn measures_rate_of_slow_writer_beside_a_distant_threshold() {
    let hard = create_map(&[("nodefs.available", "100Mi"), ("imagefs.available", "1000Mi")]);
    let pods = vec![simulate_pod("idle", 0, 0, 150), simulate_pod("writer", 1000, 0, 100).growing(1)];
    let mut simulation = Simulation::new(RawSettings { hard, ..RawSettings::default() }, Policy::Jettison, 1050, pods);
    assert_eq!(simulation.run(60.0).victims(), ["idle"]);
    let period = simulation.evictions().next().unwrap().1.consumer().unwrap().period;
    assert!(period > seconds(45.0), "{period:?}");
}

#[test]
fn slight_growth_of_pod_under_lasting_host_pressure_does_not_make_it_consumer() {
    let pods = vec![simulate_pod("idle", 0, 0, 50), simulate_pod("logger", 0, 0, 20)];
    let mut simulation =
        Simulation::new(create_hard_settings("nodefs.available", "1000Mi"), Policy::Jettison, 1200, pods);
    simulation.run(10.0).node.host += 400 * MI;
    simulation.run(10.0).node.get_pod("logger").growth = MI / 10;
    assert_eq!(simulation.run(300.0).victims(), NO_VICTIMS);
}

#[test]
fn evicts_second_pod_that_first_decision_counted_on() {
    let mut simulation = simulate_steady_node("memory.available", simulate_idle_pods(4, 100));
    simulation.node.host_growth = 2 * MI;
    assert_eq!(simulation.run(400.0).victims(), ["idle-00", "idle-01"]);
}

#[test]
fn spike_of_important_pod_does_not_outrank_slow_leak() {
    let leak = simulate_pod("leak", 0, 0, 300).growing(5);
    let mut simulation = simulate_steady_node("memory.available", vec![leak, simulate_pod("api", 1000, 150, 200)]);
    simulation.run(60.0).node.get_pod("api").growth = 160 * MI;
    assert_eq!(simulation.run(0.5).victims(), ["leak"]);
}

#[test]
fn growth_after_an_eviction_has_its_true_period() {
    let pods = vec![simulate_pod("first", 0, 0, 120), simulate_pod("growing", 0, 1000, 10).growing(10)];
    let mut simulation = simulate_steady_node("memory.available", pods);
    let consumer = simulation.run(50.0).evictions().nth(1).unwrap().1.consumer().unwrap();
    let mib_per_second = (consumer.growth / MI) as f64 / consumer.period.as_secs_f64();
    assert!((9.0..20.0).contains(&mib_per_second), "{consumer:?}");
}
