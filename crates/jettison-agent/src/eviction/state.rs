//! The states of an eviction.
//!
//! ```text
//! grace period:  SettingReason -> SettingDeadline -> [SettingFailedPhase] -> TerminatingGracefully ---+
//!                      |                |                    |                      |  reported by    |
//!                      v   rejected, or timed out            |                      |  the kubelet    |
//!              StoppingContainers <-----+--------------------+                      |                 |
//!                      v                                                            |                 |
//! SIGKILL:       AwaitingExit <--------- killed in any of these states -------------+                 |
//!                      |                                                                              |
//!                      +-> [AwaitingTaint] -> Reporting ----------------------------------------------+
//!                                                                                                     |
//!      +----------------------------------------------------------------------------------------------+
//!      v
//! AwaitingContainerStatus -> [RemovingContainers] -> AwaitingCgroupRemoval -> [TeardownOverdue] -> Settling -> Released
//! ```

use super::timer::Timer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The reason and the `DisruptionTarget` condition are being set, before the kubelet is made to stop the pod.
    SettingReason,
    /// `activeDeadlineSeconds` is being set, which hands the eviction over to the kubelet.
    SettingDeadline,
    /// `activeDeadlineSeconds` was refused for a pod that would end as `Succeeded` if it exited with status 0. Setting
    /// the phase first prevents that, and also makes the kubelet stop the pod.
    SettingFailedPhase,
    /// The eviction could not be handed over, so the agent is stopping the containers through the runtime.
    StoppingContainers,
    /// The kubelet is stopping the pod, and will report it. If the grace period ends first, the real-time thread kills
    /// the pod, and the agent reports it.
    TerminatingGracefully,

    /// The pod has been sent SIGKILL. It must not be reported as `Failed` while a process remains, because that lets a
    /// StatefulSet start the replacement.
    AwaitingExit,
    /// The node's taints are being set, so that the scheduler has them before the controller creates a replacement.
    AwaitingTaint,
    /// The phase is being set to `Failed`. This state lasts for as long as the API server is down.
    Reporting,

    /// The kubelet has yet to report the containers as terminated. If they were removed before that, it would report
    /// them as `ContainerStatusUnknown` and not as killed.
    AwaitingContainerStatus,
    /// The containers of a pod that was evicted for disk are being removed.
    RemovingContainers,
    /// The kubelet is tearing the pod down. It removes the cgroup last, after the volumes.
    AwaitingCgroupRemoval,
    /// The kubelet is slow or down. The engine keeps counting the pod's volumes, so that no other pod is evicted
    /// for them. A reverted phase leads back to the shorter wait, since an eviction is resumed only after the release.
    TeardownOverdue,
    /// The freed resources have yet to appear in the node's stats.
    Settling,
    /// The final state.
    Released,
}

impl State {
    /// Whether the eviction has been neither reported nor handed over to the kubelet. If the agent exits in such a
    /// state, the next agent resumes the eviction from the journal.
    pub fn is_pending(self) -> bool {
        match self {
            Self::SettingReason
            | Self::SettingDeadline
            | Self::SettingFailedPhase
            | Self::StoppingContainers
            | Self::AwaitingExit
            | Self::AwaitingTaint
            | Self::Reporting => true,
            Self::TerminatingGracefully
            | Self::AwaitingContainerStatus
            | Self::RemovingContainers
            | Self::AwaitingCgroupRemoval
            | Self::TeardownOverdue
            | Self::Settling
            | Self::Released => false,
        }
    }

    /// The timer that starts with the state and ends it. `hand_over_timer` depends on the eviction.
    pub fn timer(self, hand_over_timer: Timer) -> Option<Timer> {
        match self {
            Self::SettingReason | Self::SettingDeadline | Self::SettingFailedPhase => Some(hand_over_timer),
            Self::AwaitingTaint => Some(Timer::TaintUpdate),
            Self::AwaitingContainerStatus => Some(Timer::ContainerStatus),
            Self::AwaitingCgroupRemoval => Some(Timer::CgroupRemoval),
            Self::TeardownOverdue => Some(Timer::OverdueTeardown),
            Self::Settling => Some(Timer::Settling),
            _ => None,
        }
    }

    /// What the state waits for, for the debug log.
    pub fn wait_reason(self) -> &'static str {
        match self {
            Self::SettingReason => "the API server to accept the eviction reason",
            Self::SettingDeadline => "the API server to accept activeDeadlineSeconds",
            Self::StoppingContainers => "the container runtime to stop the pod",
            Self::TerminatingGracefully => "the kubelet to stop the pod",
            Self::AwaitingExit => "the pod's processes to exit",
            Self::AwaitingTaint => "the node's taints to be updated",
            Self::SettingFailedPhase | Self::Reporting => "the API server to accept the phase Failed",
            Self::AwaitingContainerStatus => "the kubelet to report the containers as terminated",
            Self::RemovingContainers => "the container runtime to remove the containers",
            Self::AwaitingCgroupRemoval | Self::TeardownOverdue => "the kubelet to remove the pod's cgroup",
            Self::Settling => "the node's stats to show the freed resources",
            Self::Released => "nothing",
        }
    }
}
