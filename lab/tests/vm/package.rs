//! The Debian package on a node that is a whole machine. `lab/test the_package` selects these tests.

use std::fs;
use std::process::Command;

use jettison_lab::{Pod, Precondition, Test, capture_stdout, json, wait_until};

use crate::leak::{assert_evicted_before_oom_kill, assert_only_bystander_remains};
use crate::unit::{Unit, run_as_administrator};
use crate::whole_machine::WholeMachine;

pub fn list_tests() -> Vec<Test> {
    let tests = [
        Test::shared(the_package_starts_agent_in_sandbox),
        Test::shared(the_package_evicts_for_memory_and_disk),
        Test::shared(the_package_watchdog_restarts_hung_agent),
        Test::shared(the_package_upgrade_restarts_agent),
        Test::shared(the_package_purge_removes_taint_and_state),
    ];
    tests.map(|test| test.requires(Precondition::DebianPackage)).into()
}

/// Asserts that the agent has never been restarted, and that the sandbox has denied it nothing.
#[track_caller]
fn assert_sandbox_denied_nothing(unit: &Unit) {
    assert_eq!([unit.get_property("ActiveState"), unit.get_property("NRestarts")], ["active", "0"]);
    // The agent can notify systemd of its readiness before journald has stored this line.
    wait_until("the agent logs its startup", || unit.read_log().contains("guarding this node"));
    let log = unit.read_log();
    assert!(!log.contains("the agent cannot") && !log.contains("not ready:"), "{log}");
}

fn the_package_starts_agent_in_sandbox(fixture: &WholeMachine) {
    /// `CAP_DAC_READ_SEARCH`, `CAP_KILL`, `CAP_IPC_LOCK`, `CAP_SYS_PTRACE` and `CAP_SYS_NICE`.
    const EXPECTED_CAPABILITIES: &str = "CapEff:\t0000000000884024\n";
    const SECCOMP_FILTER_MODE: &str = "Seccomp:\t2\n";
    fixture.run_with_unit(|unit| {
        assert_sandbox_denied_nothing(unit);
        let pid = unit.get_property("MainPID");
        assert!(capture_stdout(Command::new("chrt").args(["--pid", &pid])).contains("SCHED_FIFO"));
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        assert!(status.contains(EXPECTED_CAPABILITIES) && status.contains(SECCOMP_FILTER_MODE), "{status}");
    });
}

fn the_package_evicts_for_memory_and_disk(fixture: &WholeMachine) {
    let lab = &fixture.lab;
    // It exceeds its volume's limit in a directory that root can read only with CAP_DAC_READ_SEARCH.
    let script = "echo hello; mkdir -m 700 /data/private; exec jettison load disk 8Mi --dir /data/private";
    let writer = Pod::shell("writer", script).with_spec(json!({"securityContext": {"runAsUser": 1000}}));
    fixture.run_with_unit(|unit| {
        lab.create_object(writer.empty_dir(Some("4Mi")));
        let writer = lab.wait_until_evicted("writer");
        // The agent can remove the log only if the unit lets it write to /var/log/pods.
        wait_until("the writer's log is removed", || lab.node().read_pod_log(&writer).is_empty());
        assert_only_bystander_remains(lab);
        assert_evicted_before_oom_kill(lab, "450Mi");
        assert_only_bystander_remains(lab);
        assert_sandbox_denied_nothing(unit);
    });
}

fn the_package_watchdog_restarts_hung_agent(fixture: &WholeMachine) {
    fixture.run_with_unit(|unit| {
        let hung_pid = unit.get_property("MainPID");
        run_as_administrator(&fixture.lab, &format!("kill -STOP {hung_pid}"));
        // Later tests need these pods, and starting them during the watchdog timeout saves time.
        fixture.start_candidate_pods();
        wait_until("systemd has restarted the agent", || {
            unit.get_property("NRestarts") == "1" && unit.get_property("ActiveState") == "active"
        });
        assert_ne!(unit.get_property("MainPID"), hung_pid);
        assert!(unit.read_log().contains("Watchdog timeout"));
    });
}

fn the_package_upgrade_restarts_agent(fixture: &WholeMachine) {
    fixture.run_with_unit(|unit| {
        let old_pid = unit.get_property("MainPID");
        unit.upgrade(&fixture.lab);
        assert_eq!(unit.get_property("ActiveState"), "active");
        assert_ne!(unit.get_property("MainPID"), old_pid);
    });
}

fn the_package_purge_removes_taint_and_state(fixture: &WholeMachine) {
    let unit = fixture.take_unit();
    let is_tainted = || fixture.lab.get_object("node/node").taint("jettison/disk-pressure").is_some();
    wait_until("the node is tainted", is_tainted);
    unit.purge(&fixture.lab);
    assert_eq!([unit.get_property("LoadState"), unit.get_property("ActiveState")], ["not-found", "inactive"]);
    assert!(!is_tainted());
    assert!(!fs::exists("/run/jettison").unwrap());
}
