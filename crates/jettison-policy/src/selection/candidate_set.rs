//! Finding the victim for memory without reading every pod's stats, which on a full node takes longer than the kill.

use std::collections::HashMap;

use crate::{
    FsLayout, Measured, Origin, Policy, RankedPod, ThresholdViolation, Tuning, Uid, WorkloadRules, rank_with_rules,
};

/// The pods that could rank first, with fresh stats. Every other pod ranks later even at its usage upper bound.
#[derive(Debug)]
pub(crate) struct CandidateSet {
    pub candidates: Vec<Measured>,
    /// The candidate that ranks first.
    pub first_uid: Uid,
    pub upper_bounds: Vec<Measured>,
}

impl CandidateSet {
    /// Measures pods in the order of their `upper_bounds` until no remaining pod could rank before the best so far.
    /// `None` if the decision needs every pod's stats.
    pub fn collect(
        upper_bounds: Vec<Measured>,
        violation: &ThresholdViolation,
        policy: Policy,
        rules: &WorkloadRules,
        is_evicted: impl Fn(&Uid) -> bool,
        mut measure: impl FnMut(&RankedPod) -> Measured,
    ) -> Option<Self> {
        let (signal, resource, layout) = (violation.threshold.signal, violation.resource(), FsLayout::default());
        let is_large_enough = |ranked: &RankedPod| ranked.usage >= Some(violation.min_usage_upper_bound());
        let mut bound_ranking = rank_with_rules(&upper_bounds, signal, layout, policy, rules);
        bound_ranking.retain(|bound| !is_evicted(&bound.pod.uid));
        if !bound_ranking.iter().any(|bound| !bound.pod.is_critical() && is_large_enough(bound)) {
            return None;
        }

        let mut candidates = Vec::new();
        let mut best: Option<RankedPod> = None;
        for bound in &bound_ranking {
            if best.as_ref().is_some_and(|best| best.ranks_before(bound, resource, policy)) {
                break;
            }
            if bound.pod.origin == Origin::Unknown && bound.usage >= Some(violation.min_significant_amount()) {
                return None;
            }
            if bound.pod.is_critical() || bound.usage < Some(Tuning::idle_pod_usage(resource)) {
                continue;
            }
            let exact = RankedPod {
                workload_rule: bound.workload_rule.clone(),
                ..RankedPod::new(candidates.push_mut(measure(bound)), signal, layout, policy)
            };
            if is_large_enough(&exact) && best.as_ref().is_none_or(|best| exact.ranks_before(best, resource, policy)) {
                best = Some(exact);
            }
        }
        best.map(|best| Self { candidates, first_uid: best.pod.uid.clone(), upper_bounds })
    }

    /// Every pod as it was at the kill. A pod that was no candidate takes its `later_stats`, capped at its upper bound.
    pub fn merge_stats(self, later_stats: Vec<Measured>) -> Vec<Measured> {
        let index_by_uid = |pods: Vec<Measured>| -> HashMap<_, _> {
            pods.into_iter().map(|measured| (measured.pod.uid.clone(), measured.usage)).collect()
        };
        let mut candidate_stats = index_by_uid(self.candidates);
        let mut later_stats = index_by_uid(later_stats);
        let merge = |Measured { pod, usage: upper_bound }| {
            let usage = candidate_stats.remove(&pod.uid).unwrap_or_else(|| {
                let mut usage = later_stats.remove(&pod.uid)??;
                let max_memory = upper_bound?.memory?.saturating_sub(usage.swap);
                usage.memory = usage.memory.map(|memory| memory.min(max_memory));
                Some(usage)
            });
            Measured { pod, usage }
        };
        self.upper_bounds.into_iter().map(merge).collect()
    }
}
