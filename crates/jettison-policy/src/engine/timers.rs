//! The named timers that determine the next poll, and the reasons for which an eviction waits.

use std::fmt;
use std::time::Duration;

use enum_map::{Enum, EnumMap};

use crate::{Moment, Threshold, Tuning};

/// A cause for the next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum)]
pub enum Timer {
    /// An action was returned, and another may follow at once.
    AfterAction,
    /// The ranking of an early kill is to be completed.
    PostKillDelay,
    /// A victim's termination grace period expires.
    TerminationGracePeriod,
    /// A threshold is met, and its [`WaitReason`] is to be checked again.
    Wait,
    /// A signal could reach its threshold.
    Headroom,
    /// A pod above a storage limit is to be scanned again.
    StorageLimit,
    /// Page cache could need reclaiming.
    PageCache,
    /// No other timer expires within [`Tuning::MAX_POLL_INTERVAL`].
    Idle,
}

/// The deadline of each timer. Every step sets them anew.
#[derive(Debug, Default)]
pub(super) struct TimerTable(EnumMap<Timer, Option<Moment>>);

impl TimerTable {
    pub fn reset(&mut self, now: Moment) {
        self.0.clear();
        self.set(Timer::Idle, now + Tuning::MAX_POLL_INTERVAL);
    }

    /// Sets `timer`, unless it already has an earlier deadline.
    pub fn set(&mut self, timer: Timer, deadline: Moment) {
        self.0[timer] = Some(self.0[timer].map_or(deadline, |existing| existing.min(deadline)));
    }

    pub fn earliest(&self) -> (Timer, Moment) {
        let deadlines = self.0.iter().filter_map(|(timer, deadline)| Some((timer, (*deadline)?)));
        deadlines.min_by_key(|(_, deadline)| *deadline).unwrap_or((Timer::Idle, Moment::default()))
    }
}

/// Why no pod is evicted yet for a threshold that is met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    /// The soft threshold's grace period has not expired.
    SoftGracePeriod,
    /// An inherited hard threshold has been met for too short a time to rule out a burst.
    Burst,
    /// An inherited hard threshold is due, but the pressure may end by itself and there is time to find out.
    TransientPressure,
    /// Under the kubelet's policy, nothing is evaluated until the previous victim is cleaned up.
    VictimCleanup,
    /// Node-level reclaim is running.
    NodeReclaim,
    /// The usage that earlier victims have yet to release will end the pressure.
    PendingRelease,
    /// The same after the victims' cleanup timeout, while the pressure is steady.
    OverdueRelease,
    /// The pods cgroup is short because the whole node is, and eviction for the node's signal is withheld.
    NodeMemoryPressure,
    /// Eviction is withheld, and the signal has not changed significantly since.
    Withheld,
    /// Pod stats are being collected.
    PodStats,
    /// A second reading did not confirm the violation.
    UnconfirmedReading,
    /// An unfinished disk scan could change the victim.
    DiskScan,
}

impl WaitReason {
    pub(super) fn poll_interval(self, threshold: &Threshold) -> Duration {
        match self {
            Self::PendingRelease if threshold.is_hard() => Tuning::URGENT_POLL_INTERVAL,
            Self::PodStats | Self::UnconfirmedReading | Self::TransientPressure => Tuning::URGENT_POLL_INTERVAL,
            Self::NodeReclaim => Tuning::RECLAIM_POLL_INTERVAL,
            Self::Burst | Self::OverdueRelease | Self::NodeMemoryPressure | Self::Withheld | Self::DiskScan => {
                Tuning::SUSTAINED_POLL_INTERVAL
            }
            Self::PendingRelease | Self::SoftGracePeriod => Tuning::SOFT_POLL_INTERVAL,
            Self::VictimCleanup => Tuning::MAX_POLL_INTERVAL,
        }
    }
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SoftGracePeriod => "the soft grace period has not expired",
            Self::Burst => "the threshold is inherited, and this may be a short burst",
            Self::TransientPressure => "the threshold is inherited, and the pressure may end without another eviction",
            Self::VictimCleanup => "the previous victim is not cleaned up yet",
            Self::NodeReclaim => "node-level reclaim is running",
            Self::PendingRelease => "earlier victims have yet to release enough to end the pressure",
            Self::OverdueRelease => "the cleanup of earlier victims is overdue, and would end the pressure",
            Self::NodeMemoryPressure => "eviction for memory.available is withheld",
            Self::Withheld => "eviction is withheld, and the signal has not changed significantly",
            Self::PodStats => "pod stats are being collected",
            Self::UnconfirmedReading => "a second reading did not confirm the violation",
            Self::DiskScan => "an unfinished disk scan could change the victim",
        })
    }
}
