//! The transitions of an eviction. `state.rs` has the diagram.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use jettison_kube::objects::Phase;

use super::protocol::{Command, Event, Patch};
use super::state::State;
use super::status_patcher::StatusPatcher;
use super::timer::Timer;
use crate::journal::PendingEviction;
use crate::pod_info::PodInfo;
use crate::telemetry::log::log_pod_event;

/// With a shorter grace period, waiting for the API server would take too much of it.
const MIN_LONG_GRACE_PERIOD_SECONDS: u64 = 15;

/// The state machine's view of the node. Its events keep this up to date.
#[derive(Debug, Default)]
pub struct Observations {
    /// The victim's entry in the pod cache. `None` if it has been deleted.
    pub pod_info: Option<Arc<PodInfo>>,
    pub have_processes_exited: bool,
    pub is_taint_update_pending: bool,
    /// Whether the eviction is for a hard threshold, which can end the grace period at any time.
    pub is_threshold_hard: bool,
}

/// The next state, and the reason for the debug log.
type Transition = (State, &'static str);

/// The state of one eviction.
///
/// The caller executes the returned commands in order, passes their results to [`handle_event`](Self::handle_event),
/// and passes [`Event::DeadlineReached`] at [`next_deadline`](Self::next_deadline).
#[derive(Debug)]
pub struct EvictionStateMachine {
    eviction: PendingEviction,
    state: State,
    /// When the timer of `state` expires.
    state_deadline: Option<Instant>,
    observations: Observations,
    /// Whether the API server has accepted `activeDeadlineSeconds`.
    has_active_deadline: bool,
    /// Runs concurrently with the states before [`State::Reporting`], and again with those after it.
    status_patcher: Option<StatusPatcher>,
    is_patch_in_progress: bool,
    /// The commands that the current call will return.
    commands: Vec<Command>,
}

impl EvictionStateMachine {
    /// Starts or resumes `eviction`, and returns its first commands.
    pub fn start(now: Instant, eviction: PendingEviction, observations: Observations) -> (Self, Vec<Command>) {
        let is_graceful = eviction.record.grace_period_seconds.is_some();
        let (state, reason) = match is_graceful {
            true => (State::SettingReason, "the pod has a grace period"),
            false => (State::AwaitingExit, "the pod was sent SIGKILL"),
        };
        let mut machine = Self {
            eviction,
            state,
            state_deadline: None,
            observations,
            has_active_deadline: false,
            status_patcher: None,
            is_patch_in_progress: false,
            commands: vec![Command::CreateEvent],
        };
        machine.enter_state(now, (state, reason));
        let commands = machine.handle_event(now, Event::DeadlineReached);
        (machine, commands)
    }

    pub fn eviction(&self) -> &PendingEviction {
        &self.eviction
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn have_processes_exited(&self) -> bool {
        self.observations.have_processes_exited
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let patcher_deadline = self.status_patcher.as_ref().and_then(StatusPatcher::next_deadline);
        self.state_deadline.into_iter().chain(patcher_deadline).min()
    }

    pub fn handle_event(&mut self, now: Instant, event: Event) -> Vec<Command> {
        self.record_event(&event);
        // A command's result ends at most one state. Observations and timers can end several in a row.
        if let Some(transition) = self.find_transition_on_result(&event) {
            self.enter_state(now, transition);
        }
        while let Some(transition) = self.find_transition_on_observations(now) {
            self.enter_state(now, transition);
        }
        if let Some(patcher) = &mut self.status_patcher
            && let Some(command) =
                patcher.handle_event(now, &event, &self.eviction.pod, self.observations.pod_info.as_deref())
        {
            self.send_patch(command);
        }
        mem::take(&mut self.commands)
    }

    fn record_event(&mut self, event: &Event) {
        match event {
            Event::PodUpdated(pod_info) => self.observations.pod_info = pod_info.clone(),
            Event::ProcessesExited => self.observations.have_processes_exited = true,
            Event::TaintUpdatePending(is_pending) => self.observations.is_taint_update_pending = *is_pending,
            Event::GracePeriodCut(cut) => self.eviction.record.grace_period_cut = Some(cut.clone()),
            Event::PatchSucceeded | Event::PatchFailed | Event::PatchRejected => self.is_patch_in_progress = false,
            Event::ContainersStopped if self.state == State::StoppingContainers => {
                self.commands.push(Command::KillRemainingProcesses);
            }
            Event::DeadlineReached
            | Event::ContainersStopped
            | Event::ContainerRemovalFinished
            | Event::CgroupRemoved => {}
        }
    }

    /// The transitions that the result of a command causes.
    fn find_transition_on_result(&self, event: &Event) -> Option<Transition> {
        Some(match (self.state, event) {
            (State::SettingReason, Event::PatchSucceeded) => (State::SettingDeadline, "the reason is set"),
            (State::SettingDeadline | State::SettingFailedPhase, Event::PatchSucceeded) => {
                (State::TerminatingGracefully, "the eviction is handed over to the kubelet")
            }
            (State::SettingDeadline, Event::PatchRejected) => (self.select_state_without_deadline(), "rejected"),
            (State::SettingFailedPhase, Event::PatchRejected) => (State::StoppingContainers, "rejected"),
            (State::Reporting, Event::GracePeriodCut(_)) => (State::Reporting, "the record has changed"),
            (State::Reporting, Event::PatchSucceeded) => (State::AwaitingContainerStatus, "the pod is reported"),
            (State::RemovingContainers, Event::ContainerRemovalFinished) => {
                (State::AwaitingCgroupRemoval, "the removal of the containers has finished")
            }
            (State::AwaitingCgroupRemoval | State::TeardownOverdue, Event::CgroupRemoved) => {
                (State::Settling, "the cgroup is removed")
            }
            _ => return None,
        })
    }

    /// The transitions that an observation or an expired timer causes.
    fn find_transition_on_observations(&self, now: Instant) -> Option<Transition> {
        let Observations { pod_info, have_processes_exited, is_taint_update_pending, .. } = &self.observations;
        // Both are also true of a pod that has been deleted.
        let is_terminal = pod_info.as_ref().is_none_or(|info| !info.is_active());
        let are_containers_terminated = pod_info.as_ref().is_none_or(|info| !info.has_running_container);
        let has_timed_out = self.state_deadline.is_some_and(|deadline| now >= deadline);

        Some(match self.state {
            State::SettingReason
            | State::SettingDeadline
            | State::SettingFailedPhase
            | State::StoppingContainers
            | State::TerminatingGracefully
                if *have_processes_exited =>
            {
                (State::AwaitingExit, "the pod was killed in or after its grace period")
            }
            State::SettingReason | State::SettingFailedPhase if has_timed_out => {
                (State::StoppingContainers, "timed out")
            }
            State::SettingDeadline if has_timed_out => (self.select_state_without_deadline(), "timed out"),
            State::TerminatingGracefully
                if is_terminal && are_containers_terminated && self.eviction.record.grace_period_cut.is_none() =>
            {
                (State::AwaitingContainerStatus, "the pod has terminated")
            }

            State::AwaitingExit if *have_processes_exited => (self.select_state_after_exit(), "no process remains"),
            State::AwaitingTaint if !is_taint_update_pending => (self.select_report_state(), "the taints are current"),
            State::AwaitingTaint if has_timed_out => (self.select_report_state(), "timed out"),

            State::AwaitingContainerStatus if is_terminal && are_containers_terminated => {
                (self.select_cleanup_state(), "the containers are reported as terminated")
            }
            State::AwaitingContainerStatus if has_timed_out => (self.select_cleanup_state(), "timed out"),
            State::AwaitingCgroupRemoval if has_timed_out && is_terminal => (State::TeardownOverdue, "timed out"),
            State::TeardownOverdue if !is_terminal => (State::AwaitingCgroupRemoval, "the phase was reverted"),
            State::AwaitingCgroupRemoval | State::TeardownOverdue if has_timed_out => (State::Settling, "timed out"),
            State::Settling if has_timed_out => (State::Released, "the delay has passed"),
            _ => return None,
        })
    }

    fn select_state_without_deadline(&self) -> State {
        let can_succeed = self.observations.pod_info.as_ref().is_some_and(|info| info.can_succeed);
        if can_succeed { State::SettingFailedPhase } else { State::StoppingContainers }
    }

    fn find_timer(&self) -> Option<Timer> {
        let is_urgent = self.observations.is_threshold_hard
            || self.eviction.record.grace_period_seconds < Some(MIN_LONG_GRACE_PERIOD_SECONDS);
        self.state.timer(if is_urgent { Timer::UrgentHandOver } else { Timer::HandOver })
    }

    fn select_state_after_exit(&self) -> State {
        let has_controller = self.observations.pod_info.as_ref().is_some_and(|info| info.controller_uid.is_some());
        if has_controller { State::AwaitingTaint } else { self.select_report_state() }
    }

    /// Skips [`State::Reporting`] if the pod already has everything that the patch would set.
    fn select_report_state(&self) -> State {
        let is_reported = self.observations.pod_info.as_ref().is_some_and(|info| {
            let expected_cut = &self.eviction.record.grace_period_cut;
            let has_record =
                info.eviction_record.as_ref().is_some_and(|record| record.grace_period_cut == *expected_cut);
            info.phase == Phase::Failed && has_record && (info.has_evicted_reason || self.has_active_deadline)
        });
        if is_reported { State::AwaitingContainerStatus } else { State::Reporting }
    }

    fn select_failure_patch(&self) -> Patch {
        if self.has_active_deadline { Patch::FailedPhaseAfterDeadline } else { Patch::FailedPhase }
    }

    fn select_cleanup_state(&self) -> State {
        if self.eviction.record.is_for_disk() { State::RemovingContainers } else { State::AwaitingCgroupRemoval }
    }

    /// Changes the state, starts its timer and issues its commands.
    fn enter_state(&mut self, now: Instant, (state, reason): Transition) {
        let previous_state = mem::replace(&mut self.state, state);
        self.state_deadline = self.find_timer().map(|timer| timer.deadline_from(now));
        self.log_state(reason);

        if previous_state == State::AwaitingExit && state != State::AwaitingExit {
            self.commands.push(Command::NotifyReportPending);
        }
        if previous_state.is_pending() && !state.is_pending() {
            self.commands.push(Command::NotifyReportFinished);
        }
        match state {
            State::SettingReason => self.send_patch(Command::SendPatch(Patch::Reason)),
            State::SettingDeadline => self.send_patch(Command::SendPatch(Patch::ActiveDeadline)),
            State::SettingFailedPhase => {
                self.stop_patching();
                self.send_patch(Command::SendPatch(Patch::FailedPhaseBeforeStop));
            }
            State::StoppingContainers => {
                self.stop_patching();
                self.commands.push(Command::StopContainers);
                if previous_state == State::SettingReason {
                    self.status_patcher = Some(StatusPatcher::for_reason(now, true));
                }
            }
            State::AwaitingExit => {
                let never_restarts = self.observations.pod_info.as_ref().is_some_and(|info| info.never_restarts);
                self.stop_patching();
                self.status_patcher = Some(StatusPatcher::for_reason(now, never_restarts));
            }
            State::Reporting => {
                self.stop_patching();
                self.send_patch(Command::SendPatch(self.select_failure_patch()));
            }
            State::AwaitingContainerStatus => {
                self.stop_patching();
                // A pod that stopped within its grace period was reported by the kubelet.
                if self.observations.have_processes_exited {
                    self.status_patcher = Some(StatusPatcher::for_failed_phase(now, self.select_failure_patch()));
                }
            }
            State::RemovingContainers => self.commands.push(Command::RemoveContainers),
            State::AwaitingCgroupRemoval => self.commands.push(Command::WaitForCgroupRemoval),
            State::Released => {
                self.stop_patching();
                self.commands.push(Command::NotifyReleased);
            }
            State::TerminatingGracefully => self.has_active_deadline = previous_state == State::SettingDeadline,
            State::AwaitingTaint | State::TeardownOverdue | State::Settling => {}
        }
    }

    fn send_patch(&mut self, command: Command) {
        self.is_patch_in_progress = true;
        self.commands.push(command);
    }

    fn stop_patching(&mut self) {
        self.status_patcher = None;
        if mem::take(&mut self.is_patch_in_progress) {
            self.commands.push(Command::CancelPatch);
        }
    }

    fn log_state(&self, reason: &str) {
        let (pod, state) = (&self.eviction.pod, self.state);
        let format_timeout =
            || self.find_timer().map(|timer| format!(" up to {:?}", timer.duration())).unwrap_or_default();
        log_pod_event!(
            debug,
            "eviction_state",
            pod,
            state = ?state,
            reason,
            "{pod}: entering {state:?} ({reason}); waiting{} for {}",
            format_timeout(),
            state.wait_reason()
        );
        if state == State::AwaitingContainerStatus {
            log_pod_event!(info, "reported", pod, "{pod} has stopped and is reported");
        }
    }
}
