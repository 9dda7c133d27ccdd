//! Accounting of the usage that evicted pods have yet to release.

use std::time::Duration;

use enum_map::EnumMap;

use super::view::NodeView;
use crate::{FsLayout, Moment, PodUsage, Readings, Resource, Signal, Stop, ThresholdViolation, Tuning, Uid};

#[derive(Debug)]
enum VictimState {
    Terminating { deadline: Moment },
    Killed { cleanup_started_at: Moment, readings_at_kill: Box<Readings> },
}

#[derive(Debug)]
struct Victim {
    uid: Uid,
    state: VictimState,
    /// `None` for an adopted victim, whose unmeasurable usage is assumed to be enough to end any pressure.
    usage_at_selection: Option<PodUsage>,
    remaining_usage: PodUsage,
    is_report_pending: bool,
    /// How much of its termination grace period a workload rule lets it keep under a hard threshold.
    hard_grace_period: Option<Duration>,
    /// The resource that it was evicted for, if that is known.
    resource: Option<Resource>,
    /// The highest reading of each signal since it was killed.
    max_available: EnumMap<Signal, u64>,
}

impl Victim {
    fn get_usage(&self, signal: Signal, layout: FsLayout) -> u64 {
        self.remaining_usage.reclaimable_usage(signal, layout).unwrap_or_else(|| match &self.usage_at_selection {
            Some(usage) => {
                usage.reclaimable_usage(signal, layout).unwrap_or(0).saturating_sub(self.get_observed_release(signal))
            }
            None => u64::MAX,
        })
    }

    /// How far `signal` has risen since the kill, once the victim's cgroup is empty. Its files cannot be measured any
    /// more, and would otherwise count both as available and as pending.
    fn get_observed_release(&self, signal: Signal) -> u64 {
        let is_torn_down = self.remaining_usage.threads == Some(0) && self.remaining_usage.memory == Some(0);
        match &self.state {
            VictimState::Killed { readings_at_kill, .. } if is_torn_down => {
                let available_at_kill = readings_at_kill.get(signal).map_or(u64::MAX, |reading| reading.available);
                self.max_available[signal].saturating_sub(available_at_kill)
            }
            _ => 0,
        }
    }

    /// What it still holds after its cleanup timeout. `None` once the pressure has worsened since the kill.
    fn get_overdue_usage(&self, now: Moment, violation: &ThresholdViolation, layout: FsLayout) -> Option<u64> {
        let VictimState::Killed { cleanup_started_at, readings_at_kill } = &self.state else { return None };
        let signal = violation.threshold.signal;
        let available_at_kill = readings_at_kill.get(signal)?.available;
        if !(Tuning::POD_CLEANUP_TIMEOUT..Tuning::OVERDUE_RELEASE_TIMEOUT).contains(&(now - *cleanup_started_at))
            || violation.has_pressure_worsened(available_at_kill.min(violation.threshold_amount()))
        {
            return None;
        }
        self.remaining_usage.reclaimable_usage(signal, layout).or_else(|| {
            let initial_usage = self.usage_at_selection.as_ref()?.reclaimable_usage(signal, layout)?;
            initial_usage.checked_sub(self.max_available[signal].saturating_sub(available_at_kill))
        })
    }

    /// Whether `violation` can wait for the end of its termination grace period.
    fn may_terminate_gracefully(&self, violation: &ThresholdViolation) -> bool {
        !violation.threshold.is_hard() || (self.hard_grace_period.is_some() && !violation.is_critical())
    }

    fn is_cleanup_expected(&self, now: Moment) -> bool {
        match self.state {
            VictimState::Terminating { .. } => true,
            VictimState::Killed { cleanup_started_at, .. } => now - cleanup_started_at < Tuning::POD_CLEANUP_TIMEOUT,
        }
    }
}

/// The victims that are not cleaned up yet, ordered by their selection or, if later, their kill.
#[derive(Debug, Default)]
pub(super) struct Victims(Vec<Victim>);

impl Victims {
    pub fn insert(
        &mut self,
        now: Moment,
        uid: Uid,
        stop: Stop,
        usage: Option<PodUsage>,
        resource: Option<Resource>,
        readings: &Readings,
    ) {
        let state = match stop {
            Stop::Kill => VictimState::Killed { cleanup_started_at: now, readings_at_kill: Box::new(*readings) },
            Stop::Graceful(grace_period) => VictimState::Terminating { deadline: now + grace_period },
        };
        self.0.retain(|victim| victim.uid != uid);
        self.0.push(Victim {
            uid,
            state,
            usage_at_selection: usage,
            remaining_usage: PodUsage::default(),
            resource,
            max_available: EnumMap::default(),
            is_report_pending: false,
            hard_grace_period: None,
        });
    }

    pub fn set_hard_grace_period(&mut self, uid: &Uid, grace_period: Option<Duration>) {
        if let Some(victim) = self.0.iter_mut().find(|victim| victim.uid == *uid) {
            victim.hard_grace_period = grace_period;
        }
    }

    /// Called while a hard threshold is due. It shortens the longer grace period of a soft threshold's victim.
    pub fn limit_to_hard_grace_periods(&mut self, now: Moment) {
        for victim in &mut self.0 {
            if let (VictimState::Terminating { deadline }, Some(period)) = (&mut victim.state, victim.hard_grace_period)
            {
                *deadline = (now + period).min(*deadline);
            }
        }
    }

    /// Ends a victim's termination grace period.
    pub fn mark_killed(&mut self, now: Moment, uid: &Uid, readings: &Readings) {
        if let Some(victim) = self.0.iter_mut().find(|victim| victim.uid == *uid) {
            let (usage, resource) = (victim.usage_at_selection.take(), victim.resource);
            self.insert(now, uid.clone(), Stop::Kill, usage, resource, readings);
        }
    }

    /// Reads each victim's remaining usage, and removes those that have been cleaned up.
    pub fn refresh(&mut self, now: Moment, node: &mut impl NodeView) {
        self.0.retain_mut(|victim| {
            victim.is_report_pending = node.is_report_pending(&victim.uid);
            if let VictimState::Killed { cleanup_started_at, .. } = &mut victim.state
                && victim.is_report_pending
            {
                *cleanup_started_at = now;
            }
            let Some(remaining_usage) = node.remains(&victim.uid) else { return false };
            victim.remaining_usage = remaining_usage;
            true
        });
    }

    pub fn record_readings(&mut self, readings: &Readings) {
        for (signal, max_available) in self.0.iter_mut().flat_map(|victim| &mut victim.max_available) {
            *max_available = readings.get(signal).map_or(0, |reading| reading.available).max(*max_available);
        }
    }

    /// Whether a pod was killed for the same resource and the pressure has worsened since, so that no wait is safe.
    pub fn is_kill_for_resource_too_slow(&self, now: Moment, violation: &ThresholdViolation) -> bool {
        let is_for_resource = |victim: &Victim| victim.resource.is_none_or(|resource| resource == violation.resource());
        self.0.iter().any(is_for_resource) && self.has_pressure_worsened_since_kill(now, violation)
    }

    pub fn contains(&self, uid: &Uid) -> bool {
        self.uids().any(|victim_uid| victim_uid == uid)
    }

    pub fn uids(&self) -> impl Iterator<Item = &Uid> {
        self.0.iter().map(|victim| &victim.uid)
    }

    /// A stopped victim that only awaits the API server is excluded, or an outage would suspend eviction.
    pub fn is_any_cleanup_expected(&self, now: Moment) -> bool {
        self.0.iter().any(|victim| victim.is_cleanup_expected(now) && !victim.is_report_pending)
    }

    /// The victim whose termination grace period expires first, with that deadline.
    pub fn find_earliest_deadline(&self) -> Option<(&Uid, Moment)> {
        self.terminating().map(|(victim, deadline)| (&victim.uid, deadline)).min_by_key(|(_, deadline)| *deadline)
    }

    /// Of the terminating victims that `violation` cannot wait for, the one with the largest usage, with that usage.
    pub fn find_largest_terminating(&self, violation: &ThresholdViolation, layout: FsLayout) -> Option<(&Uid, u64)> {
        let victims = self.terminating().filter(|(victim, _)| !victim.may_terminate_gracefully(violation));
        let usages = victims.map(|(victim, _)| (&victim.uid, victim.get_usage(violation.threshold.signal, layout)));
        usages.max_by_key(|(_, usage)| *usage)
    }

    /// Whether a hard threshold's pressure has worsened so much since the last kill that the release may be too late.
    pub fn has_pressure_worsened_since_kill(&self, now: Moment, violation: &ThresholdViolation) -> bool {
        let reading_at_kill = self.0.iter().rev().find_map(|victim| match &victim.state {
            VictimState::Killed { readings_at_kill, .. } if victim.is_cleanup_expected(now) => {
                readings_at_kill.get(violation.threshold.signal)
            }
            _ => None,
        });
        // Consuming the headroom above the threshold does not count as worsening.
        let available_at_kill = reading_at_kill.map(|reading| reading.available.min(violation.threshold_amount()));
        violation.threshold.is_hard()
            && available_at_kill.is_some_and(|available| violation.has_pressure_worsened(available))
    }

    /// The usage that victims are expected to release. A hard threshold waits for a running pod only by its rule.
    /// A victim's cache beyond `available_cache_bytes` counts as used for the node, so it is included.
    pub fn sum_pending_release(
        &self,
        now: Moment,
        violation: &ThresholdViolation,
        layout: FsLayout,
        available_cache_bytes: Option<u64>,
    ) -> u64 {
        let is_pending = |victim: &&Victim| match victim.state {
            VictimState::Terminating { .. } => victim.may_terminate_gracefully(violation),
            VictimState::Killed { .. } => victim.is_cleanup_expected(now),
        };
        let get_release = |victim: &Victim| {
            let used_cache =
                available_cache_bytes.map_or(0, |bytes| victim.remaining_usage.cache.saturating_sub(bytes));
            victim.get_usage(violation.threshold.signal, layout).saturating_add(used_cache)
        };
        self.0.iter().filter(is_pending).map(get_release).fold(0, u64::saturating_add)
    }

    /// The usage that victims still hold after [`Tuning::POD_CLEANUP_TIMEOUT`].
    pub fn sum_overdue_release(&self, now: Moment, violation: &ThresholdViolation, layout: FsLayout) -> u64 {
        self.0.iter().filter_map(|victim| victim.get_overdue_usage(now, violation, layout)).fold(0, u64::saturating_add)
    }

    fn terminating(&self) -> impl Iterator<Item = (&Victim, Moment)> {
        self.0.iter().filter_map(|victim| match victim.state {
            VictimState::Terminating { deadline } => Some((victim, deadline)),
            VictimState::Killed { .. } => None,
        })
    }
}
