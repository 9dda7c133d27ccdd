//! Faults of the node and of the agent itself.

use std::borrow::Borrow;
use std::{fs, io, thread};

use jettison_lab::{Agent, BACKOFF_TAINT_KEY, Fixture, Lab, Node, Pod, Precondition, Test, Value, json, wait_until};
use rustix::process::Signal;

use crate::fault_fixture::{FaultFixture, KubeletPolicyFixture};
use crate::support::{
    GradualLoad, SMALL_DEFICIT_MIB, fill_node, format_explicit_thresholds_flag, threshold_with_deficit,
};

/// Under `--policy kubelet`, as for the kubelet, an unkillable victim suspends eviction for 30 s, no threshold ends a
/// grace period, and no workload is slowed. The tests of those run under the default policy only.
pub fn list_tests() -> Vec<Test> {
    let mut tests = vec![
        Test::shared(recovers_from_sigkill_with_unkillable_victim).requires(Precondition::CgroupV1),
        Test::shared(recovers_from_sigkill_in_grace_period_with_pid_reuse),
        Test::shared(delays_replacements_of_always_leaking_deployment),
    ];
    tests.extend(list_tests_for_policy::<FaultFixture>());
    tests.extend(list_tests_for_policy::<KubeletPolicyFixture>());
    tests
}

fn list_tests_for_policy<F: Fixture + Borrow<FaultFixture>>() -> Vec<Test> {
    vec![
        Test::shared_on::<F, _, _>(second_agent_refuses_to_start),
        Test::shared_on::<F, _, _>(evicts_while_runtime_hangs).in_core_set(),
        Test::shared_on::<F, _, _>(evicts_with_truncated_journal),
        Test::shared_on::<F, _, _>(evicts_with_full_journal_filesystem),
        Test::shared_on::<F, _, _>(evicts_while_log_pipe_is_full),
        Test::shared_on::<F, _, _>(evicts_while_pods_saturate_cpus),
        Test::shared_on::<F, _, _>(recovers_from_sigkill_after_report),
        Test::shared_on::<F, _, _>(evicts_while_kubelet_restarts),
    ]
}

fn second_agent_refuses_to_start(fixture: &FaultFixture) {
    fixture.start_leak("second-agent");
    let mut first = fixture.start_agent("");
    for flags in ["", "--state-dir=/run/other"] {
        let mut second = fixture.lab.spawn_jettison(&format!("run --node-name node {flags}"));
        assert_eq!(second.wait_for_exit().code(), Some(3));
        assert!(second.read_log().contains("already guarding"));
    }
    fixture.assert_leak_is_evicted("second-agent");
    first.stop();
}

/// The kubelet cannot observe the exit, so the phase and the readiness conditions are the agent's.
fn evicts_while_runtime_hangs(fixture: &FaultFixture) {
    let name = "runtime-hang";
    fixture.start_leak(name);
    let mut agent = fixture.start_agent("");
    fixture.lab.wait_for_pod(name, "is Ready", |pod| pod.is_condition_true("Ready"));
    let suspension = fixture.lab.suspend_runtime();
    fixture.assert_leak_is_evicted(name);
    drop(suspension);
    fixture.assert_eviction_is_reported(name);
    agent.stop();
}

fn evicts_with_truncated_journal(fixture: &FaultFixture) {
    let (lab, name) = (&fixture.lab, "truncated-journal");
    fixture.start_leak(name);
    let mut agent = fixture.start_agent("");
    lab.wait_until_journaled(name);
    agent.stop();
    let path = lab.node().path(Node::JOURNAL_PATH);
    let journal = fs::read_to_string(&path).unwrap();
    assert_eq!(journal.parse::<Value>().unwrap()["version"], 1);
    fs::write(&path, &journal.as_bytes()[..journal.len() / 2]).unwrap();

    let mut agent = fixture.start_agent("");
    agent.wait_for_log(&["WARN", "journal"]);
    lab.wait_until_journaled(name);
    fixture.assert_leak_is_evicted(name);
    agent.stop();
}

fn evicts_with_full_journal_filesystem(fixture: &FaultFixture) {
    fixture.start_leak("full-journal");
    fixture.lab.run_node_script(
        "mkdir /run/full; mount -t tmpfs -o size=64k none /run/full; fallocate -l 64KiB /run/full/filler",
    );
    let mut agent = fixture.start_agent("--state-dir=/run/full");
    agent.wait_for_log(&["WARN", "journal"]);
    fixture.assert_leak_is_evicted("full-journal");
    agent.stop();
}

fn evicts_while_log_pipe_is_full(fixture: &FaultFixture) {
    fixture.start_leak("full-pipe");
    let (_reader, writer) = io::pipe().unwrap();
    let mut filler = writer.try_clone().unwrap();
    // This thread blocks once the pipe is full, and exits when `_reader` is dropped.
    thread::spawn(move || io::copy(&mut io::repeat(b'\n'), &mut filler));
    let arguments = format!("run --node-name node {}", fixture.format_policy_flags());
    let mut agent = fixture.lab.spawn_jettison_with_stderr(writer, &arguments);
    // The log is unreadable. No earlier agent has seen this pod, so its journal entry shows that this one has started.
    fixture.lab.wait_until_journaled("full-pipe");
    fixture.assert_leak_is_evicted("full-pipe");
    agent.stop();
}

fn evicts_while_pods_saturate_cpus(fixture: &FaultFixture) {
    fixture.start_leak("cpu-saturation");
    let mut agent = fixture.start_agent("");
    let thread_count = 2 * thread::available_parallelism().unwrap().get();
    fixture.lab.start_load_pods([Pod::load("cpu-load", &format!("cpu {thread_count} --for 3m"))]);
    fixture.assert_leak_is_evicted("cpu-saturation");
    fixture.lab.assert_undisrupted("cpu-load");
    fixture.lab.terminate_pod("cpu-load");
    agent.stop();
}

/// The killed agent leaves its taint, which only the next agent can remove.
fn recovers_from_sigkill_after_report(fixture: &FaultFixture) {
    let is_tainted = || fixture.lab.get_object("node/node").taint("jettison/memory-pressure").is_some();
    fixture.start_leak("reported");
    // The default transition period keeps the taint until the agent is killed.
    let mut agent = fixture.lab.start_agent(&fixture.format_policy_flags());
    fixture.assert_leak_is_evicted("reported");
    wait_until("the node is tainted", is_tainted);
    agent.kill();

    let mut agent = fixture.start_agent("");
    wait_until("the taint is removed", || !is_tainted());
    fixture.assert_eviction_is_reported("reported");
    agent.stop_and_assert_victims(&[]);
}

/// A pod that uses 260 MiB and has a `sleep` process. On SIGTERM it creates `/share/NAME.term` and keeps running.
fn build_sigterm_ignoring_pod(name: &str) -> Pod {
    let script = format!(
        "echo started >>/share/{name}; trap 'touch /share/{name}.term' TERM; \
         sleep 1d & jettison load memory 260Mi & while :; do wait; done"
    );
    Pod::shell(name, &script).restart_always().termination_grace_seconds(120)
}

fn recovers_from_sigkill_with_unkillable_victim(fixture: &FaultFixture) {
    let lab = &fixture.lab;
    let wait_for_trigger = Pod::trigger_script("next-leak");
    let script = format!(
        "echo started >>/share/next-leak; jettison load memory 50Mi & {wait_for_trigger}; \
         exec jettison load memory 1Gi --rate 100Mi"
    );
    lab.start_load_pods([Pod::shell("next-leak", &script)]);
    lab.start_load_pods([build_sigterm_ignoring_pod("unkillable")]);
    let victim = lab.get_pod("unkillable");
    let freeze = lab.make_unkillable(&victim);
    let mut agent = fixture.start_agent("");
    lab.start_load_pods([GradualLoad::new(lab, SMALL_DEFICIT_MIB, 30).into_pod()]);
    agent.wait_for_event("evicting");
    wait_until("the journal lists the eviction", || lab.node().journal_has_eviction(&victim));
    assert_eq!(agent.read_victims(), ["unkillable"]);
    agent.kill();

    // This agent starts under pressure, and the leak stays smaller than the bystander.
    let mut agent = fixture.start_agent("");
    fixture.assert_leak_is_evicted("next-leak");
    assert_eq!(agent.read_victims(), ["next-leak"], "the unkillable pod was selected again");
    assert_ne!(lab.node().list_workload_processes(&victim), [], "the frozen processes have exited");
    assert_eq!(lab.get_pod("unkillable").phase(), "Running");

    drop(freeze);
    fixture.assert_eviction_is_reported("unkillable");
    agent.stop();
    lab.terminate_pod("growing");
}

fn recovers_from_sigkill_in_grace_period_with_pid_reuse(fixture: &FaultFixture) {
    let lab = &fixture.lab;
    lab.start_load_pods([build_sigterm_ignoring_pod("terminating")]);
    fill_node(lab, 90);
    let flags = format!(
        "{} --eviction-soft={} --eviction-soft-grace-period=memory.available=1s \
         --eviction-max-pod-grace-period=120",
        format_explicit_thresholds_flag(),
        threshold_with_deficit(lab, 30),
    );
    let mut agent = fixture.start_agent(&flags);
    wait_until("the victim has received SIGTERM", || lab.shared_path("terminating.term").exists());
    agent.kill();
    let mut agent = fixture.start_agent(&flags);
    agent.wait_for_event_with("resumed", json!({"pod": "terminating"}));

    let processes = lab.node().list_workload_processes(&lab.get_pod("terminating"));
    let child = processes.iter().find(|process| process.name == "sleep").expect("the restart ended the grace period");
    let pid = child.read_pid_on_node();
    child.send_signal(Signal::KILL);
    let proc_directory = lab.node().path(&format!("/proc/{pid}"));
    wait_until("the PID is free", || !proc_directory.exists());
    start_daemon_with_pid(lab, pid);

    // Crossing the hard threshold ends the grace period.
    let mut daemon = lab.start_load_daemon("host-daemon", "memory 140Mi --rate 500Mi");
    fixture.assert_eviction_is_reported("terminating");
    daemon.stop();
    let status = fs::read_to_string(proc_directory.join("status")).unwrap_or_default();
    assert!(status.contains("(sleeping)"), "the process that reused PID {pid} was killed");
    agent.stop_and_assert_victims(&[]);
    lab.terminate_pod("steady");
}

/// Starts `sleep` on the node with the free `pid`, by writing `ns_last_pid` of the lab's PID namespace.
/// It loops because another process of the lab can fork between the write and the start.
fn start_daemon_with_pid(lab: &Lab, pid: u32) {
    lab.run_node_script(&format!(
        "for _ in $(seq 100); do echo {} >/proc/sys/kernel/ns_last_pid; sleep 1d >/dev/null 2>&1 & \
         [ $! != {pid} ] || exit 0; kill $!; sleep 0.05; done; exit 1",
        pid - 1
    ));
}

fn has_backoff_taint(lab: &Lab) -> bool {
    lab.get_object("node/node").taint(BACKOFF_TAINT_KEY).is_some_and(|taint| taint["effect"] == "NoSchedule")
}

/// Each backoff is ended in another way, so the test waits for none to expire.
fn delays_replacements_of_always_leaking_deployment(fixture: &FaultFixture) {
    let lab = &fixture.lab;
    let mut agent = fixture.start_agent("");
    // In a container's first second, the kubelet has a sync pending that attempts a restart regardless of the report.
    lab.create_object(
        Pod::load("web", "memory 1Gi --rate 1000Mi --after 2s").scheduled().into_controller("Deployment"),
    );

    assert_replacement_is_delayed(lab, &agent, 10);
    lab.create_object(Pod::idle("daemon").scheduled().into_controller("DaemonSet"));
    agent.wait_for_log(&["backoff_ended", "DaemonSet default/daemon"]);

    assert_replacement_is_delayed(lab, &agent, 20);
    lab.start_pods([Pod::idle("critical").critical().scheduled()]);
    agent.wait_for_log(&["backoff_ended", "critical pod default/critical"]);

    assert_replacement_is_delayed(lab, &agent, 40);
    for name in agent.read_victims() {
        let pod = lab.wait_until_evicted(&name);
        assert!(!pod.is_condition_true("Ready"), "{pod}");
        for reason in ["Failed", "BackOff"] {
            assert!(lab.list_events(&name, reason).is_empty(), "the kubelet attempted to restart pod {name}");
        }
    }
    // The next replica must not start, because no agent may be running then.
    lab.kubectl("delete deployment/web daemonset/daemon pod/critical --wait=false");
    wait_until("only the victims remain", || {
        lab.list_objects("pods -l app=web --field-selector status.phase=Pending").is_empty()
    });
    agent.kill();
    assert!(has_backoff_taint(lab), "the taint was removed before its deadline");
    // `FaultFixture::finish_test` checks that the next agent removes it.
}

/// Waits for the backoff of `delay_seconds`, and asserts that its victim is `Failed` while the replacement is not
/// scheduled.
#[track_caller]
fn assert_replacement_is_delayed(lab: &Lab, agent: &Agent, delay_seconds: u64) {
    let event = agent.wait_for_event_with("held_back", json!({"delay_seconds": delay_seconds}));
    let victim_name = event["pod"].as_str().unwrap();
    lab.wait_until_failed(victim_name);
    wait_until("the replacement is unschedulable", || {
        let pods = lab.list_objects("pods -l app=web --field-selector spec.nodeName=");
        pods.iter().any(|pod| pod.condition("PodScheduled").is_some_and(|condition| condition["status"] == "False"))
    });
    assert!(has_backoff_taint(lab));
    wait_until("the victim has an Event", || !lab.list_events(victim_name, "EvictionBackOff").is_empty());
}

fn evicts_while_kubelet_restarts(fixture: &FaultFixture) {
    fixture.start_leak("kubelet-restart");
    let _agent = fixture.start_agent("");
    fixture.lab.kill_kubelet();
    fixture.assert_leak_is_killed("kubelet-restart");
    // Only the restarted kubelet can tear the victim down, and the report must survive that.
    assert_eq!(fixture.lab.wait_for_cleanup(), [""; 0]);
    fixture.assert_eviction_is_reported("kubelet-restart");
}
