//! The fast path for memory: kill the best of a candidate set, and complete the ranking afterwards.

use super::Engine;
use super::pressure::find_pod_stats;
use super::timers::Timer;
use crate::memory::limit_available_cache;
use crate::selection::CandidateSet;
use crate::{
    Action, Cause, Consumer, ConsumerRule, Decision, Eviction, Measured, Moment, NodeView, PodUsage, RankedPod,
    Resource, SelectionContext, Signal, Stop, ThresholdViolation, Tuning, Uid, evaluate,
};

/// A victim that has been killed, and whose [`Action::Evict`] has not been returned yet.
#[derive(Debug)]
pub(super) struct EarlyKill {
    killed_at: Moment,
    node_used: u64,
    /// The page cache that counted as available at the kill, which changes the estimate.
    available_cache_bytes: Option<u64>,
    consumer: Option<Consumer>,
    violation: ThresholdViolation,
    pending_release: u64,
    candidate_set: CandidateSet,
    victim: RankedPod,
    usage: Option<PodUsage>,
    has_container_usage: bool,
}

impl Engine {
    /// Kills for a hard memory threshold without measuring every pod, if no other pod's stats could change the victim.
    pub(super) fn kill_early(
        &mut self,
        threshold_index: usize,
        now: Moment,
        violation: &ThresholdViolation,
        node: &mut impl NodeView,
    ) -> Option<Action> {
        let candidate_set = self.collect_candidates(violation, usize::MAX, node)?;
        let violation = self.confirm_violation(threshold_index, now, node)?;
        let context = self.create_selection_context(now, violation, &candidate_set.candidates);
        let history = &mut self.histories[Signal::Memory];
        let evaluation = evaluate(&context, history);
        let Decision::Evict(victim_index) = evaluation.decision else { return None };
        // Any other pod may be skipped in favour of a consumer that was not measured.
        let first_candidate =
            context.ranking.iter().position(|ranked| ranked.usage >= Some(violation.min_usage_upper_bound()));
        let is_first_consumer = evaluation.is_victim_consuming && Some(victim_index) <= first_candidate;
        let victim = context.ranking[victim_index].clone();
        if (history.consumption.has_samples() && !is_first_consumer)
            || history.consumption.could_unmeasured_pod_dominate(&victim, &candidate_set.upper_bounds, &context)
        {
            return None;
        }
        history.record_pressure();
        // Whether a smaller pod is skipped depends on the usage of the pods that were not measured.
        if victim.usage < Some(violation.min_usage_upper_bound()) {
            return None;
        }
        if self.select_stop(&victim.pod, &violation) != Stop::Kill {
            return None;
        }

        let uid = victim.pod.uid.clone();
        let usage = find_pod_stats(&uid, &candidate_set.candidates);
        self.add_victim(now, &victim.pod, usage.clone(), Resource::Memory, Stop::Kill);
        if evaluation.is_storm_eviction {
            self.storm_breaker.record_eviction(now);
        }
        let SelectionContext { node_used, pending_release, .. } = context;
        let consumer = evaluation.consumer;
        self.early_kill = Some(EarlyKill {
            killed_at: now,
            node_used,
            available_cache_bytes: self.find_estimator(&violation).map(|estimator| estimator.available_cache_bytes()),
            consumer,
            violation,
            pending_release,
            candidate_set,
            victim,
            usage,
            has_container_usage: false,
        });
        Some(Action::KillEarly(uid))
    }

    /// `None` if `violation` cannot be handled by an early kill. Pods after the first `max_pod_count` count as empty.
    pub(super) fn collect_candidates(
        &self,
        violation: &ThresholdViolation,
        max_pod_count: usize,
        node: &mut impl NodeView,
    ) -> Option<CandidateSet> {
        let is_immediate_kill = violation.threshold.is_hard() && self.policy.rules().kills_without_grace_period;
        // Thrashing changes what counts as a pod's usage, and the kill would end it before the ranking is complete.
        if violation.resource() != Resource::Memory
            || !is_immediate_kill
            || self.histories[Signal::Memory].needs_all_pod_stats()
            || self.is_thrashing()
        {
            return None;
        }
        let upper_bounds = node.memory_ceilings()?;
        let mut pod_count = 0;
        let measure = |ranked: &RankedPod| {
            pod_count += 1;
            let usage = match pod_count <= max_pod_count {
                true => node.memory_of(&ranked.pod.uid),
                false => Some(PodUsage { memory: Some(0), ..PodUsage::default() }),
            };
            let mut measured = Measured { pod: ranked.pod.clone(), usage };
            self.adjust_pod_stats(violation, std::slice::from_mut(&mut measured));
            measured
        };
        let (rules, is_evicted) = (&self.settings.workload_rules, |uid: &Uid| self.victims.contains(uid));
        CandidateSet::collect(upper_bounds, violation, self.policy, rules, is_evicted, measure)
    }

    /// Adds the victim's per-container stats, once. Reading them before the kill would delay it, and directly after it
    /// the victim has released little.
    pub(super) fn measure_early_victim(&mut self, node: &mut impl NodeView) {
        if let Some(EarlyKill { victim, usage: Some(usage), has_container_usage, .. }) = &mut self.early_kill
            && !std::mem::replace(has_container_usage, true)
        {
            node.add_container_usage(&victim.pod.uid, usage);
        }
    }

    /// The stage that returns the pending [`Action::Evict`] after [`Tuning::POST_KILL_DELAY`].
    pub(super) fn complete_early_kill(&mut self, now: Moment, node: &mut impl NodeView) -> Option<Action> {
        let deadline = self.early_kill.as_ref()?.killed_at + Tuning::POST_KILL_DELAY;
        if now < deadline {
            self.timers.set(Timer::PostKillDelay, deadline);
            return None;
        }
        self.conclude(node)
    }

    /// Returns the [`Action::Evict`] that is pending for an [`Action::KillEarly`]. Call it once after the last step.
    pub fn conclude(&mut self, node: &mut impl NodeView) -> Option<Action> {
        self.measure_early_victim(node);
        let EarlyKill {
            killed_at,
            node_used,
            available_cache_bytes,
            consumer,
            violation,
            pending_release,
            candidate_set,
            victim,
            usage,
            ..
        } = self.early_kill.take()?;
        let mut later_stats = node.pods(Resource::Memory).unwrap_or_default();
        if let Some(cache_bytes) = available_cache_bytes {
            limit_available_cache(&mut later_stats, cache_bytes);
        }

        // The context as it was at the kill, when the victim was still running.
        let mut context = self.create_selection_context(killed_at, violation, &candidate_set.merge_stats(later_stats));
        context.evicted.retain(|uid| *uid != victim.pod.uid);
        context.pending_release = pending_release;
        context.node_used = node_used;
        let history = &mut self.histories[Signal::Memory];
        history.review_previous_eviction(context.unattributed_usage());
        history.record_eviction(killed_at, &victim, context.unattributed_usage());
        history.record_consumption(&context, consumer.clone(), Some(&victim));

        let consumer_rule = if consumer.is_some() { ConsumerRule::EvictConsumer } else { ConsumerRule::NoConsumer };
        let cause = Cause::Pressure { violation, ranking: context.ranking, consumer, consumer_rule };
        Some(Action::Evict(Eviction { pod: victim.pod, usage, cause, stop: Stop::Kill }))
    }
}
