//! The engine: [`Engine::step`] polls the node and runs a list of stages, of which the first to return an action wins.

mod early_kill;
mod poll_interval;
mod preparation;
mod pressure;
mod reading_age;
mod reconfigure;
mod sampling;
mod storage_limits;
mod storm_breaker;
mod threshold_state;
mod timers;
mod trend;
mod victims;
mod view;

use std::time::Duration;

use enum_map::EnumMap;

use self::early_kill::EarlyKill;
use self::poll_interval::compute_min_time_to_consume;
use self::preparation::PreparationBackoff;
pub use self::reading_age::SignalLevels;
use self::storage_limits::StorageLimitState;
pub use self::storm_breaker::BreakerState;
use self::storm_breaker::StormBreaker;
use self::threshold_state::{ReclaimState, ThresholdState};
use self::timers::TimerTable;
pub use self::timers::{Timer, WaitReason};
use self::victims::Victims;
pub use self::view::NodeView;
use crate::memory::MemoryAvailabilityEstimator;
use crate::{
    Action, Condition, Conditions, Eviction, EvictionHistory, FsLayout, Moment, Pod, PodUsage, Policy, Readings,
    Resource, Settings, Signal, Stop, Threshold, ThresholdViolation, Tuning, Uid,
};

/// Decides evictions for one node.
#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    policy: Policy,
    layout: FsLayout,
    /// In the order in which they are handled: memory first, then hard before soft.
    thresholds: Vec<ThresholdState>,
    memory_estimators: Vec<MemoryAvailabilityEstimator>,
    readings: Readings,
    max_pod_stats_age: Duration,
    victims: Victims,
    early_kill: Option<EarlyKill>,
    preparations: EnumMap<Resource, Option<PreparationBackoff>>,
    /// One for each resource, under its [`Signal::get_resource_signal`].
    histories: EnumMap<Signal, EvictionHistory>,
    storm_breaker: StormBreaker,
    /// The latest grace period that a hard threshold ended, until the caller takes it.
    grace_period_cut: Option<(Uid, ThresholdViolation)>,
    storage_limits: StorageLimitState,
    /// When a threshold of each condition was last met.
    last_met_at: EnumMap<Condition, Option<Moment>>,
    timers: TimerTable,
}

impl Engine {
    /// An engine with no history.
    pub fn new(settings: Settings, policy: Policy, layout: FsLayout) -> Self {
        let policy = policy.with_kubelet_version(settings.kubelet_version);
        // The kubelet handles memory first and the rest in no fixed order.
        let mut thresholds = settings.thresholds().to_vec();
        thresholds.sort_by_key(|threshold| (threshold.signal.resource() != Resource::Memory, !threshold.is_hard()));
        let memory_estimators = [Signal::Memory, Signal::AllocatableMemory]
            .into_iter()
            .filter(|_| policy.rules().estimates_available_memory)
            .map(|signal| MemoryAvailabilityEstimator::new(signal, &settings))
            .collect();
        Self {
            settings,
            policy,
            layout,
            thresholds: thresholds.into_iter().map(|threshold| ThresholdState::new(threshold, policy)).collect(),
            memory_estimators,
            readings: Readings::default(),
            max_pod_stats_age: Duration::ZERO,
            victims: Victims::default(),
            early_kill: None,
            preparations: EnumMap::default(),
            histories: EnumMap::default(),
            storm_breaker: StormBreaker::default(),
            grace_period_cut: None,
            storage_limits: StorageLimitState::default(),
            last_met_at: EnumMap::default(),
            timers: TimerTable::default(),
        }
    }

    /// The filesystem layout by which disk usage is attributed.
    pub fn layout(&self) -> FsLayout {
        self.layout
    }

    /// Sets the layout, for a node on which it is detected after the start.
    pub fn set_layout(&mut self, layout: FsLayout) {
        self.layout = layout;
    }

    /// Takes over an eviction that an earlier engine started, so that no second pod is evicted for the same pressure.
    pub fn adopt(&mut self, now: Moment, pod: Uid, stop: Stop, node: &mut impl NodeView) {
        self.poll_node(now, node);
        self.victims.insert(now, pod, stop, None, None, &self.readings);
    }

    /// Records that the caller has killed a victim before the end of its termination grace period.
    pub fn record_kill(&mut self, now: Moment, pod: &Uid) {
        self.victims.mark_killed(now, pod, &self.readings);
    }

    /// The readings of the last step, after the policy's adjustments.
    pub fn readings(&self) -> &Readings {
        &self.readings
    }

    /// The pressure conditions. Each stays set for the transition period after its threshold was last met.
    pub fn conditions(&self, now: Moment) -> Conditions {
        Conditions::from_fn(|condition| self.condition_expiry(condition).is_some_and(|expiry| now < expiry))
    }

    /// When `condition` is cleared, unless one of its thresholds is met again. `None` if it has never been set.
    pub fn condition_expiry(&self, condition: Condition) -> Option<Moment> {
        Some(self.last_met_at[condition]? + self.settings.transition_period)
    }

    /// After an [`Action::Kill`] that ends a grace period early, returns the victim and the hard threshold's violation.
    pub fn take_grace_period_cut(&mut self) -> Option<(Uid, ThresholdViolation)> {
        self.grace_period_cut.take()
    }

    /// The state of the storm breaker.
    pub fn breaker_state(&self) -> BreakerState {
        self.storm_breaker.state
    }

    /// The deadline for the next call of [`step`](Self::step).
    pub fn next_look(&self) -> Moment {
        self.timers.earliest().1
    }

    /// The timer that expires at [`next_look`](Self::next_look).
    pub fn next_timer(&self) -> Timer {
        self.timers.earliest().0
    }

    /// Each threshold, with the reason for which the last step evicted no pod for it, if it is met.
    pub fn wait_reasons(&self) -> impl Iterator<Item = (&Threshold, Option<WaitReason>)> {
        self.thresholds.iter().map(|state| (&state.threshold, state.wait_reason))
    }

    /// Polls the node once, and returns at most one action. It does not allocate while the signals are steady and no
    /// threshold is met.
    pub fn step(&mut self, now: Moment, node: &mut impl NodeView) -> Option<Action> {
        self.timers.reset(now);
        self.measure_early_victim(node);
        self.poll_node(now, node);
        self.update_thresholds(now);
        let Some(action) = self.run_stages(now, node) else {
            self.sample_pod_usage(now, node);
            self.prepare_eviction(now, node);
            return None;
        };
        self.record_action(now, &action);
        Some(action)
    }

    fn run_stages(&mut self, now: Moment, node: &mut impl NodeView) -> Option<Action> {
        let rules = self.policy.rules();
        if let Some(action) = self.complete_early_kill(now, node).or_else(|| self.kill_overdue_victim(now)) {
            return Some(action);
        }
        if !rules.counts_pending_releases && self.victims.is_any_cleanup_expected(now) {
            let due_thresholds = self.thresholds.iter_mut().filter(|state| state.is_due());
            due_thresholds.for_each(|state| state.wait_reason = Some(WaitReason::VictimCleanup));
            return None;
        }
        if !rules.handles_pressure_before_storage_limits
            && let Some(action) = self.enforce_storage_limits(now, node)
        {
            return Some(action);
        }
        self.handle_thresholds(now, node)
            .or_else(|| self.reclaim_page_cache(now, node))
            .or_else(|| self.enforce_storage_limits(now, node))
    }

    /// Victims are read first: memory that is released between the two reads is then counted twice, which only delays
    /// an eviction. In the other order it would not be counted, and could cause one.
    fn poll_node(&mut self, now: Moment, node: &mut impl NodeView) {
        self.victims.refresh(now, node);
        self.readings = node.readings();
        self.max_pod_stats_age = node.max_pod_stats_age();
        for estimator in &mut self.memory_estimators {
            estimator.adjust_reading(now, &mut self.readings);
        }
        self.victims.record_readings(&self.readings);
    }

    fn update_thresholds(&mut self, now: Moment) {
        let mut is_resource_due = EnumMap::<Signal, bool>::default();
        for state in &mut self.thresholds {
            state.record_readings(now, &self.readings);
            if state.is_met() && !state.is_in_burst() {
                self.last_met_at[state.threshold.signal.resource().condition()] = Some(now);
            }
            is_resource_due[state.threshold.signal.get_resource_signal(self.layout)] |= state.is_due();
        }
        for (signal, _) in is_resource_due.iter().filter(|(_, is_due)| !**is_due) {
            self.histories[signal].record_no_pressure(now);
        }
        if self.policy.rules().bounds_eviction_storms {
            let is_hard_met = self.thresholds.iter().any(|state| state.is_met() && state.threshold.is_hard());
            self.storm_breaker.update_limit(self.thresholds.iter().any(ThresholdState::is_met));
            self.storm_breaker.record_poll(now, is_hard_met, is_resource_due.values().any(|is_due| *is_due));
        }
    }

    fn kill_overdue_victim(&mut self, now: Moment) -> Option<Action> {
        let (uid, deadline) = self.victims.find_earliest_deadline()?;
        self.timers.set(Timer::TerminationGracePeriod, deadline.max(now));
        (deadline <= now).then(|| Action::Kill(uid.clone()))
    }

    fn reclaim_page_cache(&mut self, now: Moment, node: &mut impl NodeView) -> Option<Action> {
        for headroom in self.memory_estimators.iter().filter_map(MemoryAvailabilityEstimator::headroom_before_reclaim) {
            let interval = compute_min_time_to_consume(Resource::Memory, headroom);
            self.timers.set(Timer::PageCache, now + interval.max(Tuning::SUSTAINED_POLL_INTERVAL));
        }
        let reclaim = self.memory_estimators.iter().find_map(MemoryAvailabilityEstimator::required_reclaim)?;
        self.timers.set(Timer::PageCache, now + Tuning::SUSTAINED_POLL_INTERVAL);
        (!node.is_reclaiming(Condition::Memory)).then_some(Action::Reclaim(reclaim))
    }

    fn record_action(&mut self, now: Moment, action: &Action) {
        self.timers.set(Timer::AfterAction, now);
        match action {
            Action::Evict(eviction @ Eviction { pod, usage, stop, .. }) if !self.victims.contains(&pod.uid) => {
                self.add_victim(now, pod, usage.clone(), eviction.resource(), *stop);
                self.victims.set_hard_grace_period(&pod.uid, self.find_hard_grace_period(pod));
            }
            Action::Kill(uid) => self.victims.mark_killed(now, uid, &self.readings),
            _ => {}
        }
    }

    fn add_victim(&mut self, now: Moment, pod: &Pod, usage: Option<PodUsage>, resource: Resource, stop: Stop) {
        self.victims.insert(
            now,
            pod.uid.clone(),
            stop,
            Some(usage.unwrap_or_default()),
            Some(resource),
            &self.readings,
        );
        self.preparations[resource] = None;
        self.memory_estimators.iter_mut().for_each(MemoryAvailabilityEstimator::reset_thrashing);
        self.thresholds.iter_mut().for_each(|state| state.reclaim = ReclaimState::NotStarted);
    }

    /// How a victim of `violation` is stopped.
    fn select_stop(&self, pod: &Pod, violation: &ThresholdViolation) -> Stop {
        let hard_grace_period = self.find_hard_grace_period(pod);
        if violation.threshold.is_hard() {
            return hard_grace_period
                .filter(|_| !violation.is_critical())
                .map_or(self.get_hard_stop(pod), Stop::Graceful);
        }
        // A soft threshold never gives less time than a hard one.
        match (self.get_soft_stop(pod), hard_grace_period) {
            (Stop::Graceful(soft), Some(hard)) => Stop::Graceful(soft.max(hard)),
            (stop, _) => stop,
        }
    }

    /// The `hardEvictionGracePeriod` of the pod's workload rule, up to the period after which the kubelet would kill it.
    /// A deleted pod has already had its stop signal.
    fn find_hard_grace_period(&self, pod: &Pod) -> Option<Duration> {
        let granted = self.settings.workload_rules.find_rule(pod, self.policy)?.hard_grace_period?;
        let own = pod.termination_grace_period.map(|own| own.max(Tuning::MIN_TERMINATION_GRACE_PERIOD));
        (!pod.is_deleted).then(|| own.map_or(granted, |own| own.min(granted)))
    }

    /// How a victim of a storage limit is stopped, or one of a hard threshold that has no `hardEvictionGracePeriod`.
    fn get_hard_stop(&self, pod: &Pod) -> Stop {
        if self.policy.rules().kills_without_grace_period {
            Stop::Kill
        } else {
            Stop::Graceful(self.policy.get_grace_period(pod, Duration::ZERO))
        }
    }

    fn get_soft_stop(&self, pod: &Pod) -> Stop {
        Stop::Graceful(self.policy.get_grace_period(pod, self.settings.max_pod_grace))
    }
}
