//! The I/O for the eviction state machine's commands.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jettison_kube::client::{ApiError, FailureReason, NodeApi};
use jettison_linux::cgroup::PodsCgroup;
use jettison_policy::{Pod, Stop};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::container_stopper::ContainerStopper;
use super::protocol::{Event, Patch};
use crate::journal::PendingEviction;
use crate::pod_info::{PodCache, PodInfo};
use crate::reclaim::ContainerRemover;
use crate::retry::{retry_promptly, retry_with_backoff};
use crate::telemetry::log::log_pod_event;

/// An `Evicted` event that cannot be created within this time is dropped.
const EVENT_TIMEOUT: Duration = Duration::from_mins(10);
const CGROUP_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Each request in flight needs a connection, whose buffers stay resident. Events have their own limit, so that they
/// cannot delay a patch.
const MAX_CONCURRENT_PATCHES: usize = 4;
const MAX_CONCURRENT_EVENTS: usize = 2;

/// Bounds the requests in flight when many evictions await a slow or recovering API server.
pub struct RequestLimits {
    patches: Semaphore,
    events: Semaphore,
}

impl Default for RequestLimits {
    fn default() -> Self {
        Self { patches: Semaphore::new(MAX_CONCURRENT_PATCHES), events: Semaphore::new(MAX_CONCURRENT_EVENTS) }
    }
}

/// Each method executes one command, and returns the event that reports its result.
pub struct CommandExecutor {
    pub api: NodeApi,
    pub container_remover: ContainerRemover,
    pub cgroups: PodsCgroup,
    pub pods: watch::Receiver<PodCache>,
    pub request_limits: RequestLimits,
}

impl CommandExecutor {
    pub(super) async fn create_event(self: Arc<Self>, eviction: PendingEviction, mut annotations: Vec<(&str, String)>) {
        let PendingEviction { pod, record } = &eviction;
        annotations.extend(record.list_event_annotations());
        let message = record.format_event_message();
        let send_request = || async {
            let _permit = self.request_limits.events.acquire().await;
            self.api.create_pod_event(pod, "Evicted", &message, &annotations).await
        };
        let _ = timeout(EVENT_TIMEOUT, retry_with_backoff("create an event", send_request)).await;
    }

    pub(super) async fn send_patch(self: Arc<Self>, eviction: PendingEviction, patch: Patch) -> Event {
        let pod = &eviction.pod;
        let operation = match patch {
            Patch::Reason => format!("set the eviction reason of {pod}"),
            Patch::ActiveDeadline => format!("set activeDeadlineSeconds of {pod}"),
            Patch::FailedPhase | Patch::FailedPhaseAfterDeadline | Patch::FailedPhaseBeforeStop => {
                format!("report the eviction of {pod}")
            }
        };
        let rejection = OnceLock::new();
        let send_request = || async {
            match self.request_patch(&eviction, patch).await {
                Err(error) if patch.is_hand_over() && error.is_rejection() => {
                    rejection.get_or_init(|| error);
                    Ok(())
                }
                result => result,
            }
        };
        // The kubelet fails such a pod by itself, and a Job then judges it by the conditions that it has.
        if self.can_succeed(pod) {
            retry_promptly(&operation, send_request).await;
        } else {
            retry_with_backoff(&operation, send_request).await;
        }
        let Some(error) = rejection.get() else { return Event::PatchSucceeded };
        log_pod_event!(warn, "hand_over_rejected", pod, "cannot {operation}: {error}");
        Event::PatchRejected
    }

    fn can_succeed(&self, pod: &Pod) -> bool {
        self.pods.borrow().get(&pod.uid).is_some_and(|info| info.can_succeed)
    }

    pub(super) async fn stop_containers(self: Arc<Self>, eviction: PendingEviction) -> Event {
        let pod = &eviction.pod;
        log_pod_event!(warn, "stopping_directly", pod, "stopping {pod} through the container runtime, not the kubelet");
        let grace_period = match eviction.record.compute_remaining_stop() {
            Stop::Graceful(remaining) => remaining,
            Stop::Kill => Duration::ZERO,
        };
        let stopper = ContainerStopper {
            runtime: &self.container_remover.runtime,
            cgroups: &self.cgroups,
            pod,
            can_succeed: self.can_succeed(pod),
            grace_period,
        };
        stopper.stop_pod().await;
        Event::ContainersStopped
    }

    pub(super) async fn send_patch_once(self: Arc<Self>, eviction: PendingEviction, patch: Patch) -> Event {
        match self.request_patch(&eviction, patch).await {
            Ok(()) => Event::PatchSucceeded,
            Err(error) => {
                debug!("{}: {patch:?} patch: {error}", eviction.pod);
                Event::PatchFailed
            }
        }
    }

    async fn request_patch(&self, eviction: &PendingEviction, patch: Patch) -> Result<(), ApiError> {
        let PendingEviction { pod, record } = eviction;
        // A hand-over has a timeout, and a Job's controller acts within a second, so their patches are never queued.
        let is_job_pod = |info: &Arc<PodInfo>| info.can_succeed && info.controller_uid.is_some();
        let is_urgent =
            record.grace_period_seconds.is_some() || self.pods.borrow().get(&pod.uid).is_some_and(is_job_pod);
        let _permit = if is_urgent { None } else { Some(self.request_limits.patches.acquire().await) };
        match patch {
            Patch::Reason => self.api.set_eviction_reason(pod, record).await,
            Patch::ActiveDeadline => self.api.set_active_deadline(pod).await,
            Patch::FailedPhase | Patch::FailedPhaseBeforeStop => {
                self.api.set_failed_phase(pod, record, FailureReason::Evicted).await
            }
            Patch::FailedPhaseAfterDeadline => {
                self.api.set_failed_phase(pod, record, FailureReason::DeadlineExceeded).await
            }
        }
    }

    /// The kubelet frees the writable layers and logs of its own victims immediately, but keeps those of jettison's
    /// until the pod is deleted.
    pub(super) async fn remove_containers(self: Arc<Self>, pod: Arc<Pod>) -> Event {
        if let Err(error) = self.container_remover.remove_pod_containers(pod.uid.as_str()).await
            // If the pod has been deleted, the error may be from a race with the kubelet's own removal.
            && self.pods.borrow().contains_key(&pod.uid)
        {
            log_pod_event!(warn, "leftovers", pod, "cannot remove the writable layers and logs of {pod}: {error}");
        }
        Event::ContainerRemovalFinished
    }

    pub(super) async fn wait_for_cgroup_removal(self: Arc<Self>, pod: Arc<Pod>) -> Event {
        while self.cgroups.pod(pod.uid.as_str()).is_some() {
            sleep(CGROUP_POLL_INTERVAL).await;
        }
        self.container_remover.commit_volume_removal().await;
        Event::CgroupRemoved
    }
}
