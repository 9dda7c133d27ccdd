//! The executor that enforces: it kills on this thread, and sends everything else to the worker thread.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use enum_map::EnumMap;
use jettison_kube::client::EvictionRecord;
use jettison_linux::cgroup::PreparedKill;
use jettison_policy::{Action, Condition, Conditions, Resource, Stop, Tuning, Uid};
use tokio::sync::mpsc::UnboundedSender;

use super::pod_table::PodTable;
use super::reaper::{KilledPod, Reaper};
use super::tracked_pod::VictimStatus;
use crate::journal::PendingEviction;
use crate::messages::WorkerCommand;

/// A prepared kill checks its processes when it is executed, so this only bounds how long its files stay open.
const MAX_PREPARED_KILL_AGE: Duration = Duration::from_secs(2);

pub struct Enforcer {
    commands: UnboundedSender<WorkerCommand>,
    reaper: Reaper,
    pub(super) sandbox_ids: Arc<[String]>,
    pub(super) running_reclaims: EnumMap<Condition, usize>,
    /// When the last search that found nothing for disk garbage collection started.
    pub(super) no_disk_garbage_at: Option<Instant>,
    prepared_kill: Option<(Uid, Instant, PreparedKill)>,
    published_conditions: Conditions,
    /// `Some` while a search for unfinished evictions is due. The first search starts from the journal's.
    resume_request: Option<Vec<PendingEviction>>,
}

impl Enforcer {
    pub fn new(commands: UnboundedSender<WorkerCommand>, reaper: Reaper, journaled: Vec<PendingEviction>) -> Self {
        Self {
            commands,
            reaper,
            sandbox_ids: Arc::default(),
            running_reclaims: EnumMap::default(),
            no_disk_garbage_at: None,
            prepared_kill: None,
            published_conditions: Conditions::default(),
            resume_request: Some(journaled),
        }
    }

    pub(super) fn execute_action(&mut self, action: Action, pods: &mut PodTable) {
        match action {
            Action::Evict(eviction) => {
                let tracked = pods.by_uid.get(&eviction.pod.uid);
                let was_killed_early = tracked.is_some_and(|tracked| tracked.status == VictimStatus::KilledEarly);
                self.stop_pod(&eviction.pod.uid, eviction.stop, Some(eviction.resource()), pods);
                self.send(WorkerCommand::StartEviction { eviction: Box::new(eviction), was_killed_early });
            }
            Action::Kill(uid) => {
                // A deleted pod can be released before its grace period ends, and no second release would follow.
                let is_released =
                    pods.by_uid.get(&uid).is_some_and(|tracked| tracked.status == VictimStatus::NotEvicted);
                let status = if is_released { VictimStatus::NotEvicted } else { VictimStatus::Killed };
                self.kill_pod(&uid, status, None, pods);
            }
            Action::KillEarly(uid) => self.kill_pod(&uid, VictimStatus::KilledEarly, Some(Resource::Memory), pods),
            Action::Reclaim(reclaim)
                if reclaim.violation.resource().condition() == Condition::Disk
                    && self
                        .no_disk_garbage_at
                        .take()
                        .is_some_and(|searched_at| searched_at.elapsed() < Tuning::MAX_PREPARATION_AGE) =>
            {
                self.send(WorkerCommand::ReportThresholdMet(reclaim.violation.resource()));
            }
            Action::Reclaim(reclaim) => {
                self.running_reclaims[reclaim.violation.resource().condition()] += 1;
                self.send(WorkerCommand::Reclaim(reclaim));
            }
            Action::Withhold(withheld) => self.send(WorkerCommand::ReportWithheld(withheld)),
        }
    }

    pub(super) fn prepare_kill(&mut self, uid: &Uid, pods: &mut PodTable) {
        let cgroup = pods.by_uid.get_mut(uid).and_then(|tracked| tracked.open_cgroup(&pods.cgroups));
        let prepared = cgroup.and_then(|cgroup| cgroup.prepare_kill(&self.sandbox_ids));
        self.prepared_kill = prepared.map(|prepared| (uid.clone(), Instant::now(), prepared));
    }

    /// Closes the files of a prepared kill after [`MAX_PREPARED_KILL_AGE`].
    pub(super) fn discard_expired_preparation(&mut self) {
        self.prepared_kill.take_if(|(_, prepared_at, _)| prepared_at.elapsed() > MAX_PREPARED_KILL_AGE);
    }

    /// Publishes changed conditions, but not during the post-kill delay, when that would compete with the victim's exit.
    pub(super) fn publish_conditions(&mut self, conditions: Conditions, pods: &PodTable) {
        let is_in_post_kill_delay = || pods.by_uid.values().any(|tracked| tracked.status == VictimStatus::KilledEarly);
        if conditions != self.published_conditions && !is_in_post_kill_delay() {
            self.published_conditions = conditions;
            self.send(WorkerCommand::PublishPressure(conditions));
        }
    }

    /// Requests a search if the pod is running although it has an eviction record. A kubelet that was busy with the
    /// pod can revert the `Failed` phase, and then restart before it sees the report.
    pub(super) fn check_for_reverted_eviction(&mut self, uid: &Uid, pods: &PodTable) {
        let tracked = pods.by_uid.get(uid);
        if tracked
            .is_some_and(|tracked| tracked.status == VictimStatus::NotEvicted && tracked.info.eviction_record.is_some())
        {
            self.resume_request.get_or_insert_default();
        }
    }

    /// If a search is due, resumes each eviction that shows in the journal, in a pod's annotation or as `pids.max=0`.
    /// Returns the victims, for the engine to adopt.
    pub(super) fn resume_evictions(&mut self, pods: &mut PodTable) -> Vec<(Uid, Stop)> {
        let Some(journaled) = self.resume_request.take() else { return Vec::new() };
        let mut pending: HashMap<_, _> =
            journaled.into_iter().map(|eviction| (eviction.pod.uid.clone(), eviction)).collect();
        let mut fork_blocked = HashSet::new();
        for tracked in pods.by_uid.values_mut() {
            let pod = tracked.info.pod.clone();
            if tracked.status != VictimStatus::NotEvicted || pod.is_critical() {
                continue;
            }
            let mut record = tracked.info.eviction_record.as_deref().cloned();
            if tracked.open_cgroup(&pods.cgroups).is_some_and(|cgroup| cgroup.are_forks_blocked()) {
                fork_blocked.insert(pod.uid.clone());
                record.get_or_insert_with(|| EvictionRecord::for_unknown_cause(&pod));
            }
            if let Some(record) = record {
                pending.entry(pod.uid.clone()).or_insert(PendingEviction { pod, record });
            }
        }
        let resume = |(uid, eviction): (Uid, PendingEviction)| {
            let stop = if fork_blocked.contains(&uid) { Stop::Kill } else { eviction.record.compute_remaining_stop() };
            self.send(WorkerCommand::ResumeEviction(Box::new(eviction)));
            self.stop_pod(&uid, stop, None, pods);
            (uid, stop)
        };
        pending.into_iter().map(resume).collect()
    }

    pub(super) fn send(&self, command: WorkerCommand) {
        // The receiver outlives the eviction loop.
        let _ = self.commands.send(command);
    }

    fn stop_pod(&mut self, uid: &Uid, stop: Stop, resource: Option<Resource>, pods: &mut PodTable) {
        match pods.by_uid.get_mut(uid).map(|tracked| &mut tracked.status) {
            Some(status @ (VictimStatus::KilledEarly | VictimStatus::Killed)) => *status = VictimStatus::Killed,
            Some(status) if stop != Stop::Kill => *status = VictimStatus::Terminating,
            // A pod that is not in the table has nothing left to stop gracefully.
            _ => self.kill_pod(uid, VictimStatus::Killed, resource, pods),
        }
    }

    /// `resource` is the one that the pod is evicted for, if that is known.
    fn kill_pod(&mut self, uid: &Uid, status: VictimStatus, resource: Option<Resource>, pods: &mut PodTable) {
        let prepared = self.prepared_kill.take_if(|(prepared_uid, ..)| prepared_uid == uid);
        let first_sweep = prepared.and_then(|(.., prepared)| prepared.execute());
        let Some(tracked) = pods.by_uid.get_mut(uid) else {
            return self.send(WorkerCommand::VictimStopped(uid.clone()));
        };
        tracked.status = status;
        let Some(cgroup) = tracked.open_cgroup(&pods.cgroups).cloned() else {
            return self.send(WorkerCommand::VictimStopped(uid.clone()));
        };
        let start_reaper = |killed| {
            let is_for_memory = matches!(resource, None | Some(Resource::Memory));
            let (uid, cgroup, sandbox_ids) = (uid.clone(), cgroup.clone(), self.sandbox_ids.clone());
            self.reaper.add_pod(KilledPod { uid, cgroup, sandbox_ids, killed, is_for_memory });
        };
        // The full sweep may keep the victim from its CPU, so the reaper does not wait for it.
        let is_reaper_started = first_sweep.map(start_reaper).is_some();
        // A prepared kill has blocked forks.
        let block_result = if is_reaper_started { Ok(()) } else { cgroup.block_forks() };
        let killed = cgroup.kill_processes(&self.sandbox_ids);
        if let Err(error) = block_result
            && killed.process_count > 0
        {
            let pod = &tracked.info.pod;
            let message = format!("failed to set pids.max=0 for pod {pod}: {error}; its containers may restart");
            self.send(WorkerCommand::LogError(message));
        }
        if !is_reaper_started {
            start_reaper(killed);
        }
    }
}
