//! The stage that handles thresholds: wait for earlier victims, reclaim at node level, or select another victim.

use std::ops::ControlFlow::{self, Break, Continue};

use super::Engine;
use super::threshold_state::{ReclaimState, SkippedEviction, ThresholdState};
use super::timers::{Timer, WaitReason};
use crate::memory::MemoryAvailabilityEstimator;
use crate::{
    Action, BreakerState, Cause, Condition, ConsumerRule, Decision, Eviction, Measured, Moment, NodeView, PodUsage,
    Reclaim, Resource, SelectionContext, Signal, ThresholdViolation, Tuning, Uid, Withheld, evaluate,
};

#[expect(clippy::large_enum_variant, reason = "it is only returned, and a box would allocate")]
enum Outcome {
    NotDue,
    Wait(WaitReason),
    Act(Action),
}

/// The result of one check: the threshold's outcome, or a value for the next check.
type Check<T = ()> = ControlFlow<Outcome, T>;

fn wait_if(condition: bool, reason: WaitReason) -> Check {
    if condition { Break(Outcome::Wait(reason)) } else { Continue(()) }
}

fn act_on(action: Option<Action>) -> Check {
    action.map_or(Continue(()), |action| Break(Outcome::Act(action)))
}

fn require<T>(value: Option<T>, otherwise: Outcome) -> Check<T> {
    value.map_or(Break(otherwise), Continue)
}

impl Engine {
    pub(super) fn handle_thresholds(&mut self, now: Moment, node: &mut impl NodeView) -> Option<Action> {
        for index in 0..self.thresholds.len() {
            let (Break(outcome) | Continue(outcome)) = self.handle_threshold(index, now, node);
            let state = &mut self.thresholds[index];
            match outcome {
                Outcome::Act(action) => return Some(action),
                Outcome::Wait(reason) => {
                    state.wait_reason = Some(reason);
                    self.timers.set(Timer::Wait, now + reason.poll_interval(&state.threshold));
                }
                Outcome::NotDue => {
                    if let Some((timer, deadline)) = state.compute_next_poll(now, &self.readings) {
                        self.timers.set(timer, deadline);
                    }
                }
            }
        }
        None
    }

    fn handle_threshold(&mut self, index: usize, now: Moment, node: &mut impl NodeView) -> Check<Outcome> {
        self.await_node_reclaim(index, now, node)?;
        let state = &self.thresholds[index];
        let violation = require(state.find_violation(&self.readings), Outcome::NotDue)?;
        if !state.is_due() {
            // Node-level reclaim harms no pod, so it does not wait for the end of a burst.
            if state.is_in_burst() && !self.will_pending_release_suffice(now, &violation) {
                act_on(self.start_node_reclaim(index, now, violation))?;
            }
            return Break(Outcome::NotDue);
        }

        if violation.threshold.is_hard() {
            self.victims.limit_to_hard_grace_periods(now);
        }
        wait_if(self.will_pending_release_suffice(now, &violation), WaitReason::PendingRelease)?;
        act_on(self.cut_grace_period_short(&violation))?;
        act_on(self.start_node_reclaim(index, now, violation))?;
        wait_if(self.can_await_overdue_release(now, &violation), WaitReason::OverdueRelease)?;
        wait_if(self.is_part_of_withheld_node_pressure(&violation), WaitReason::NodeMemoryPressure)?;
        let ThresholdState { withheld, deferred, .. } = &self.thresholds[index];
        wait_if(withheld.is_some_and(|(_, skipped)| skipped.is_current(now, &violation)), WaitReason::Withheld)?;
        wait_if(deferred.is_some_and(|skipped| skipped.is_current(now, &violation)), WaitReason::TransientPressure)?;

        // The next selection depends on the effect of the previous one, so that is recorded first.
        act_on(self.conclude(node))?;
        act_on(self.kill_early(index, now, &violation, node))?;
        let mut pods = require(node.pods(violation.resource()), Outcome::Wait(WaitReason::PodStats))?;
        self.adjust_pod_stats(&violation, &mut pods);
        let violation =
            require(self.confirm_violation(index, now, node), Outcome::Wait(WaitReason::UnconfirmedReading))?;
        Continue(self.select_victim(index, now, violation, &pods, node))
    }

    fn await_node_reclaim(&mut self, index: usize, now: Moment, node: &mut impl NodeView) -> Check {
        let (rules, state) = (self.policy.rules(), &mut self.thresholds[index]);
        let ReclaimState::Running { started_at, violation: initial_violation } = state.reclaim else {
            return Continue(());
        };
        let has_worsened = state
            .find_violation(&self.readings)
            .is_some_and(|violation| violation.has_pressure_worsened(initial_violation.reading.available));
        let is_interrupted = has_worsened && rules.interrupts_reclaim_when_pressure_worsens;
        let is_running = node.is_reclaiming(Condition::Disk) && now - started_at < Tuning::RECLAIM_TIMEOUT;
        wait_if(is_running && !is_interrupted, WaitReason::NodeReclaim)?;
        state.reclaim = ReclaimState::Finished { at: now };
        if rules.stops_reclaim_at_target {
            return Continue(());
        }
        Break(self.decide_after_kubelet_reclaim(index, now, initial_violation, node))
    }

    /// After node-level reclaim the kubelet evicts unless every signal, related or not, is at its reclaim target.
    fn decide_after_kubelet_reclaim(
        &mut self,
        index: usize,
        now: Moment,
        violation: ThresholdViolation,
        node: &mut impl NodeView,
    ) -> Outcome {
        if !self.thresholds.iter().any(|state| state.is_below_reclaim_target(&self.readings)) {
            return Outcome::NotDue;
        }
        let Some(pods) = node.pods(violation.resource()) else {
            self.thresholds[index].reclaim = ReclaimState::Running { started_at: now, violation };
            return Outcome::Wait(WaitReason::PodStats);
        };
        self.select_victim(index, now, violation, &pods, node)
    }

    /// A hard threshold ends the termination grace period of the victim that uses most of its resource.
    fn cut_grace_period_short(&mut self, violation: &ThresholdViolation) -> Option<Action> {
        let (uid, usage) = self.victims.find_largest_terminating(violation, self.layout)?;
        (usage >= Tuning::idle_pod_usage(violation.resource()))
            .then(|| Action::Kill(self.grace_period_cut.insert((uid.clone(), *violation)).0.clone()))
    }

    fn start_node_reclaim(&mut self, index: usize, now: Moment, violation: ThresholdViolation) -> Option<Action> {
        let steps = violation.threshold.signal.reclaim_steps(self.layout);
        let state = &mut self.thresholds[index];
        let ran_recently =
            matches!(state.reclaim, ReclaimState::Finished { at } if now - at < Tuning::MIN_RECLAIM_INTERVAL);
        if steps.is_empty() || ran_recently || self.victims.is_kill_for_resource_too_slow(now, &violation) {
            return None;
        }
        state.reclaim = ReclaimState::Running { started_at: now, violation };
        let target_available = self.policy.rules().stops_reclaim_at_target.then(|| violation.reclaim_target());
        Some(Action::Reclaim(Reclaim { violation, steps, target_available }))
    }

    /// While eviction for the node's memory is withheld, the pods cgroup's signal would evict in vain too. A growing
    /// pod is still evicted, for the node's signal.
    fn is_part_of_withheld_node_pressure(&self, violation: &ThresholdViolation) -> bool {
        violation.threshold.signal == Signal::AllocatableMemory
            && self.thresholds.iter().any(|state| {
                state.threshold.signal == Signal::Memory && state.threshold.is_hard() && state.withheld.is_some()
            })
    }

    /// Polls again, because one outlier must never cause an eviction, and collecting pod stats took time.
    pub(super) fn confirm_violation(
        &mut self,
        index: usize,
        now: Moment,
        node: &mut impl NodeView,
    ) -> Option<ThresholdViolation> {
        self.poll_node(now, node);
        let violation = self.thresholds[index].find_violation(&self.readings)?;
        (!self.will_pending_release_suffice(now, &violation)).then_some(violation)
    }

    fn select_victim(
        &mut self,
        index: usize,
        now: Moment,
        violation: ThresholdViolation,
        pods: &[Measured],
        node: &mut impl NodeView,
    ) -> Outcome {
        let context = self.create_selection_context(now, violation, pods);
        let unattributed_usage = context.unattributed_usage();
        let history = &mut self.histories[violation.threshold.signal.get_resource_signal(self.layout)];
        history.record_pressure();
        history.review_previous_eviction(unattributed_usage);
        let evaluation = evaluate(&context, history);
        if evaluation.is_unknown_pod_first {
            history.record_unknown_pod_wait(now);
        }

        let (consumer, consumer_rule) = (evaluation.consumer, evaluation.consumer_rule);
        let skipped = SkippedEviction { decided_at: now, available: violation.reading.available };
        self.thresholds[index].deferred = (evaluation.decision == Decision::AwaitEndOfPressure).then_some(skipped);
        match evaluation.decision {
            Decision::AwaitEndOfPressure => Outcome::Wait(WaitReason::TransientPressure),
            Decision::AwaitDiskScan => {
                history.record_disk_scan_wait(violation.reading.available);
                Outcome::Wait(WaitReason::DiskScan)
            }
            Decision::Evict(victim_index) => {
                let victim = &context.ranking[victim_index];
                history.record_eviction(now, victim, unattributed_usage);
                history.record_consumption(&context, consumer.clone(), Some(victim));
                if let Some(consumer) = &consumer
                    && !evaluation.is_victim_consuming
                    && consumer_rule != ConsumerRule::WithinRequest
                {
                    history.record_bystander(now, consumer);
                }
                if evaluation.is_storm_eviction && self.policy.rules().bounds_eviction_storms {
                    self.storm_breaker.record_eviction(now);
                }
                self.thresholds[index].withheld = None;
                let pod = victim.pod.clone();
                let mut usage = find_pod_stats(&pod.uid, pods);
                if let Some(usage) = &mut usage {
                    node.add_container_usage(&pod.uid, usage);
                }
                let stop = self.select_stop(&pod, &violation);
                let cause = Cause::Pressure { violation, ranking: context.ranking, consumer, consumer_rule };
                Outcome::Act(Action::Evict(Eviction { pod, usage, cause, stop }))
            }
            Decision::Withhold(reason) => {
                history.record_consumption(&context, consumer.clone(), None);
                history.record_withheld_eviction(context.running_pods());
                match self.thresholds[index].withheld.replace((reason, skipped)) {
                    Some((previous_reason, _)) if previous_reason == reason => Outcome::Wait(WaitReason::Withheld),
                    _ => Outcome::Act(Action::Withhold(Withheld {
                        violation,
                        reason,
                        ranking: context.ranking,
                        consumer,
                    })),
                }
            }
        }
    }

    pub(super) fn create_selection_context(
        &self,
        now: Moment,
        violation: ThresholdViolation,
        pods: &[Measured],
    ) -> SelectionContext {
        let state = self.thresholds.iter().find(|state| state.threshold == violation.threshold);
        SelectionContext {
            recent_node_rate: state.and_then(|state| state.measure_recent_rate(now, &violation)),
            could_be_burst: state.is_some_and(|state| state.could_be_burst(now, &violation)),
            now,
            node_used: self.get_used(violation.threshold.signal).unwrap_or(violation.reading.used()),
            can_attribute_growth: self.policy.rules().attributes_consumption
                && violation.resource() != Resource::Cpu
                && !(violation.resource() == Resource::Memory && self.is_thrashing()),
            max_pod_stats_age: self.max_pod_stats_age,
            is_storm_breaker_open: self.storm_breaker.state == BreakerState::Open,
            evicted: self.victims.uids().cloned().collect(),
            pending_release: self.sum_pending_release(now, &violation),
            ..SelectionContext::with_rules(violation, pods, self.layout, self.policy, &self.settings.workload_rules)
        }
    }

    fn sum_pending_release(&self, now: Moment, violation: &ThresholdViolation) -> u64 {
        if self.victims.has_pressure_worsened_since_kill(now, violation) {
            return 0;
        }
        let available_cache_bytes =
            self.find_estimator(violation).map(MemoryAvailabilityEstimator::available_cache_bytes);
        self.victims.sum_pending_release(now, violation, self.layout, available_cache_bytes)
    }

    fn will_pending_release_suffice(&self, now: Moment, violation: &ThresholdViolation) -> bool {
        violation.is_ended_by_release(self.sum_pending_release(now, violation))
    }

    /// A slow teardown is no reason to evict another pod. A dead pod holds no CPU time, and thrashing does harm without
    /// lowering the signal.
    fn can_await_overdue_release(&self, now: Moment, violation: &ThresholdViolation) -> bool {
        let overdue_release = self.victims.sum_overdue_release(now, violation, self.layout);
        let expected_release = overdue_release.saturating_add(self.sum_pending_release(now, violation));
        self.policy.rules().counts_pending_releases
            && violation.resource() != Resource::Cpu
            && !(violation.resource() == Resource::Memory && self.is_thrashing())
            && !violation.is_nearly_exhausted()
            && violation.is_ended_by_release(expected_release)
    }

    pub(super) fn adjust_pod_stats(&self, violation: &ThresholdViolation, pods: &mut [Measured]) {
        if let Some(estimator) = self.find_estimator(violation) {
            estimator.adjust_pod_stats(violation, pods);
        }
    }

    pub(super) fn is_thrashing(&self) -> bool {
        self.memory_estimators.iter().any(MemoryAvailabilityEstimator::is_thrashing)
    }

    pub(super) fn find_estimator(&self, violation: &ThresholdViolation) -> Option<&MemoryAvailabilityEstimator> {
        self.memory_estimators.iter().find(|estimator| estimator.signal == violation.threshold.signal)
    }
}

pub(super) fn find_pod_stats(uid: &Uid, pods: &[Measured]) -> Option<PodUsage> {
    pods.iter().find(|measured| measured.pod.uid == *uid)?.usage.clone()
}
