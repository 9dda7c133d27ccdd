//! Every timer of the eviction state machine.

use std::time::{Duration, Instant};

use jettison_policy::Tuning;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// Limits the wait for each patch that precedes a graceful stop by the kubelet, if the grace period is long.
    HandOver,
    /// The same under a hard threshold, or if the grace period is short.
    UrgentHandOver,
    /// Delays setting the reason on a pod that restarts its containers. Any write makes the kubelet sync such a pod and
    /// attempt a restart. Most victims have stopped and been reported before this expires.
    ReasonDelay,
    /// Limits the wait for the pod watch to deliver the result of a patch.
    PatchObservation,
    /// Delays repeating a patch while the kubelet is attempting a restart. The kubelet would revert the phase again,
    /// and the pod's controller would act on each change.
    RepatchDelay,
    /// Limits the wait for the pressure taint.
    TaintUpdate,
    /// Limits the wait for the kubelet to report the containers as terminated.
    ContainerStatus,
    /// Limits the wait for the kubelet to unmount the volumes and remove the cgroup.
    CgroupRemoval,
    /// Limits the further wait for a pod that is still reported as terminal.
    OverdueTeardown,
    /// Delays the release, because freed blocks and idle CPU time appear in the node's stats with a lag.
    Settling,
}

impl Timer {
    pub fn duration(self) -> Duration {
        match self {
            Self::ReasonDelay | Self::PatchObservation | Self::RepatchDelay | Self::TaintUpdate => {
                Duration::from_secs(1)
            }
            Self::HandOver => Duration::from_secs(3),
            Self::UrgentHandOver => Duration::from_millis(500),
            Self::ContainerStatus | Self::CgroupRemoval => Duration::from_secs(30),
            Self::OverdueTeardown => Tuning::OVERDUE_RELEASE_TIMEOUT,
            Self::Settling => Duration::from_secs(2),
        }
    }

    pub fn deadline_from(self, now: Instant) -> Instant {
        now + self.duration()
    }
}
