//! Tables for timeouts, API outages, grace periods and resumed evictions.

use jettison_kube::objects::Phase;

use super::fixtures::*;
use super::table::Input::{Elapse, Idle, On, OnPod, Timeout};
use super::table::{Scenario, observe, observe_stopped};
use crate::eviction::protocol::Command::*;
use crate::eviction::protocol::Event::*;
use crate::eviction::protocol::Patch::*;
use crate::eviction::state::State;
use crate::eviction::state_machine::Observations;
use crate::eviction::status_patcher::MAX_REPATCH_COUNT;
use crate::pod_info::PodInfo;

fn start_reported_kill() -> Scenario {
    Scenario::start(build_memory_kill(), build_running_pod(), &[CreateEvent]).run([
        (On(ProcessesExited), &[NotifyReportPending, SendPatch(FailedPhase)]),
        (On(PatchSucceeded), &[NotifyReportFinished]),
    ])
}

fn start_graceful_eviction() -> Scenario {
    Scenario::start(build_graceful_eviction(), build_running_pod(), &[CreateEvent, SendPatch(Reason)])
}

fn start_handed_over_eviction() -> Scenario {
    start_graceful_eviction()
        .run([(On(PatchSucceeded), &[SendPatch(ActiveDeadline)]), (On(PatchSucceeded), &[NotifyReportFinished])])
}

#[test]
fn exit_before_the_start_is_reported_immediately() {
    let expected = [CreateEvent, NotifyReportPending, SendPatch(FailedPhase)];
    Scenario::start_with(build_memory_kill(), observe_stopped(build_running_pod()), &expected);
}

#[test]
fn replica_is_reported_after_the_taint_is_set() {
    Scenario::start(build_memory_kill(), build_running_replica(), &[CreateEvent]).run([
        (On(TaintUpdatePending(true)), &[]),
        (On(ProcessesExited), &[NotifyReportPending]),
        (On(TaintUpdatePending(false)), &[SendPatch(FailedPhase)]),
    ]);
}

#[test]
fn replica_waits_at_most_one_second_for_the_taint() {
    Scenario::start(build_memory_kill(), build_running_replica(), &[CreateEvent]).run([
        (On(TaintUpdatePending(true)), &[]),
        (On(ProcessesExited), &[NotifyReportPending]),
        (Timeout(1), &[SendPatch(FailedPhase)]),
    ]);
}

#[test]
fn pod_without_a_controller_does_not_wait_for_the_taint() {
    Scenario::start_with(build_memory_kill(), observe(build_running_pod()), &[CreateEvent]).run([
        (On(TaintUpdatePending(true)), &[]),
        (On(ProcessesExited), &[NotifyReportPending, SendPatch(FailedPhase)]),
    ]);
}

#[test]
fn kill_stays_pending_throughout_an_api_outage() {
    Scenario::start(build_memory_kill(), build_running_pod(), &[CreateEvent])
        .run([
            (Timeout(1), &[SendPatch(Reason)]),
            (On(ProcessesExited), &[NotifyReportPending, CancelPatch, SendPatch(FailedPhase)]),
            (Idle(86_400), &[]),
        ])
        .assert_state(State::Reporting)
        .run([(On(PatchSucceeded), &[NotifyReportFinished])]);
}

#[test]
fn pod_is_stopped_through_the_runtime_during_an_api_outage() {
    start_graceful_eviction().run([
        (Timeout(3), &[CancelPatch, StopContainers, SendPatch(Reason)]),
        (Idle(20), &[]),
        (On(ContainersStopped), &[KillRemainingProcesses]),
        (On(ProcessesExited), &[CancelPatch, NotifyReportPending, SendPatch(FailedPhase)]),
        (On(PatchSucceeded), &[NotifyReportFinished]),
    ]);
}

#[test]
fn hard_threshold_waits_less_than_a_second_for_the_api_server() {
    let observations = Observations { is_threshold_hard: true, ..observe(build_running_pod()) };
    Scenario::start_with(build_graceful_eviction(), observations, &[CreateEvent, SendPatch(Reason)])
        .run([(Elapse(1), &[CancelPatch, StopContainers, SendPatch(Reason)])]);
}

#[test]
fn pod_is_stopped_through_the_runtime_if_the_deadline_is_rejected_or_times_out() {
    for (input, expected) in [(On(PatchRejected), &[StopContainers][..]), (Timeout(3), &[CancelPatch, StopContainers])]
    {
        start_graceful_eviction().run([
            (On(PatchSucceeded), &[SendPatch(ActiveDeadline)]),
            (input, expected),
            (On(ProcessesExited), &[NotifyReportPending, SendPatch(FailedPhase)]),
            (On(ContainersStopped), &[]),
        ]);
    }
}

#[test]
fn pod_that_could_succeed_is_failed_before_its_stop_if_the_deadline_is_rejected() {
    let build_job_pod = || PodInfo { can_succeed: true, ..build_running_one_shot_pod() };
    let start_without_deadline = || {
        Scenario::start(build_graceful_eviction(), build_job_pod(), &[CreateEvent, SendPatch(Reason)]).run([
            (On(PatchSucceeded), &[SendPatch(ActiveDeadline)]),
            (On(PatchRejected), &[SendPatch(FailedPhaseBeforeStop)]),
        ])
    };
    start_without_deadline().run([
        (On(PatchSucceeded), &[NotifyReportFinished]),
        (OnPod(with_failed_phase(build_job_pod())), &[]),
        (Idle(600), &[]),
        (OnPod(with_terminated_containers(with_failed_phase(build_job_pod()))), &[WaitForCgroupRemoval]),
    ]);
    start_without_deadline().run([(On(PatchRejected), &[StopContainers])]);
}

#[test]
fn kill_before_the_hand_over_is_repatched_after_a_revert() {
    start_graceful_eviction().run([
        (On(ProcessesExited), &[CancelPatch, NotifyReportPending, SendPatch(FailedPhase)]),
        (On(PatchSucceeded), &[NotifyReportFinished]),
        (OnPod(with_failed_phase(build_running_pod())), &[]),
        (OnPod(build_running_pod()), &[]),
        (Timeout(1), &[SendPatchOnce(FailedPhase)]),
    ]);
}

#[test]
fn kill_after_the_hand_over_is_reported_without_contesting_the_reason() {
    start_handed_over_eviction().run([
        (On(ProcessesExited), &[NotifyReportPending, SendPatch(FailedPhaseAfterDeadline)]),
        (On(PatchSucceeded), &[NotifyReportFinished]),
        (OnPod(without_reason(with_failed_phase(build_running_pod()))), &[]),
        (Idle(10), &[]),
        (OnPod(build_running_pod()), &[]),
        (Timeout(1), &[SendPatchOnce(FailedPhaseAfterDeadline)]),
    ]);
}

#[test]
fn grace_period_cut_is_recorded_even_if_the_kubelet_reports_the_pod_first() {
    start_handed_over_eviction().run([
        (On(GracePeriodCut(build_grace_period_cut())), &[]),
        (OnPod(with_terminated_containers(with_failed_phase(build_running_pod()))), &[]),
        (On(ProcessesExited), &[NotifyReportPending, SendPatch(FailedPhaseAfterDeadline)]),
    ]);
}

#[test]
fn grace_period_cut_that_arrives_after_the_exit_restarts_the_report() {
    start_handed_over_eviction().run([
        (On(ProcessesExited), &[NotifyReportPending, SendPatch(FailedPhaseAfterDeadline)]),
        (On(GracePeriodCut(build_grace_period_cut())), &[CancelPatch, SendPatch(FailedPhaseAfterDeadline)]),
    ]);
}

#[test]
fn resumed_eviction_of_a_reported_pod_sends_no_patch() {
    let observations = observe_stopped(with_terminated_containers(with_failed_phase(build_running_pod())));
    let expected = [CreateEvent, NotifyReportPending, NotifyReportFinished, WaitForCgroupRemoval];
    Scenario::start_with(build_memory_kill(), observations, &expected);
}

#[test]
fn resumed_eviction_of_a_failed_pod_without_the_annotation_is_patched() {
    let observations = observe_stopped(PodInfo { eviction_record: None, ..with_failed_phase(build_running_pod()) });
    let expected = [CreateEvent, NotifyReportPending, SendPatch(FailedPhase)];
    Scenario::start_with(build_memory_kill(), observations, &expected);
}

/// The cache may only be out of date, so the API server is asked.
#[test]
fn resumed_eviction_of_a_pod_that_is_missing_from_the_cache_is_patched() {
    let observations = Observations { have_processes_exited: true, ..Observations::default() };
    let first_commands = [CreateEvent, NotifyReportPending, SendPatch(FailedPhase)];
    Scenario::start_with(build_memory_kill(), observations, &first_commands).run([
        (On(PatchSucceeded), &[NotifyReportFinished, WaitForCgroupRemoval]),
        (On(CgroupRemoved), &[]),
        (Timeout(2), &[NotifyReleased]),
    ]);
}

#[test]
fn disk_eviction_removes_containers_only_after_they_are_reported_as_terminated() {
    Scenario::start(build_disk_kill(), build_running_pod(), &[CreateEvent]).run([
        (On(ProcessesExited), &[NotifyReportPending, SendPatch(FailedPhase)]),
        (On(PatchSucceeded), &[NotifyReportFinished]),
        (OnPod(with_failed_phase(build_running_pod())), &[]),
        (OnPod(with_terminated_containers(with_failed_phase(build_running_pod()))), &[RemoveContainers]),
        (Idle(600), &[]),
        (On(ContainerRemovalFinished), &[WaitForCgroupRemoval]),
    ]);
}

#[test]
fn overdue_teardown_ends_at_cgroup_removal_or_timeout() {
    for last_step in [On(CgroupRemoved), Timeout(300)] {
        start_overdue_teardown().run([(last_step, &[]), (Timeout(2), &[NotifyReleased])]);
    }
}

#[test]
fn reverted_phase_shortens_overdue_teardown() {
    start_overdue_teardown().run([
        (OnPod(build_running_pod()), &[WaitForCgroupRemoval]),
        (Timeout(1), &[SendPatchOnce(FailedPhase)]),
        (On(PatchFailed), &[]),
        (Timeout(29), &[]),
        (Timeout(2), &[NotifyReleased]),
    ]);
}

/// The kubelet is down since the report.
fn start_overdue_teardown() -> Scenario {
    start_reported_kill().run([
        (OnPod(with_failed_phase(build_running_pod())), &[]),
        (Timeout(30), &[WaitForCgroupRemoval]),
        (Timeout(30), &[]),
    ])
}

#[test]
fn patch_that_the_watch_does_not_deliver_is_repeated() {
    start_reported_kill().run([(Timeout(1), &[]), (Timeout(1), &[SendPatchOnce(FailedPhase)])]);
}

#[test]
fn repatching_stops_at_the_limit() {
    let reverted_pod = || without_reason(with_failed_phase(build_running_pod()));
    let mut scenario = start_reported_kill();
    for _ in 0..MAX_REPATCH_COUNT {
        scenario = scenario.run([
            (OnPod(with_failed_phase(build_running_pod())), &[]),
            (OnPod(reverted_pod()), &[SendPatchOnce(FailedPhase)]),
            (On(PatchSucceeded), &[]),
        ]);
    }
    scenario.run([(OnPod(with_failed_phase(build_running_pod())), &[]), (OnPod(reverted_pod()), &[]), (Idle(29), &[])]);
}

#[test]
fn repatching_stops_after_an_error() {
    start_reported_kill().run([
        (OnPod(with_failed_phase(build_running_pod())), &[]),
        (OnPod(without_reason(with_failed_phase(build_running_pod()))), &[SendPatchOnce(FailedPhase)]),
        (On(PatchFailed), &[]),
        (Idle(29), &[]),
    ]);
}

#[test]
fn succeeded_pod_is_not_repatched() {
    let succeeded_pod = PodInfo { phase: Phase::Succeeded, ..with_terminated_containers(build_running_pod()) };
    start_reported_kill().run([(OnPod(succeeded_pod), &[WaitForCgroupRemoval]), (Timeout(1), &[]), (Idle(28), &[])]);
}

#[test]
fn release_cancels_a_repatch_in_progress() {
    let failed_pod = || with_terminated_containers(with_failed_phase(build_running_pod()));
    start_reported_kill().run([
        (OnPod(failed_pod()), &[WaitForCgroupRemoval]),
        (On(CgroupRemoved), &[]),
        (OnPod(without_reason(failed_pod())), &[SendPatchOnce(FailedPhase)]),
        (Timeout(2), &[CancelPatch, NotifyReleased]),
    ]);
}

#[test]
fn deletion_of_the_pod_ends_the_waits_for_the_kubelet() {
    start_reported_kill().run([(On(PodUpdated(None)), &[WaitForCgroupRemoval]), (Idle(29), &[])]);
}
