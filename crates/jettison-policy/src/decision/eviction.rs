//! A decision to evict one pod.

use std::sync::Arc;
use std::time::Duration;

use crate::{
    Consumer, ConsumerRule, Pod, PodUsage, Policy, RankedPod, RequestStatus, Resource, StorageLimit, ThrashingRole,
    ThresholdViolation, WorkloadOrder, WorkloadRule,
};

/// Why a pod is evicted.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The node is under pressure.
    Pressure {
        /// The threshold and its reading.
        violation: ThresholdViolation,
        /// Every active pod at the time of the decision, in eviction order.
        ranking: Vec<RankedPod>,
        /// What had been consuming the resource, if that is known.
        consumer: Option<Consumer>,
        /// The rule that was applied because of the consumer.
        consumer_rule: ConsumerRule,
    },
    /// The pod has exceeded one of its own storage limits.
    StorageLimit(StorageLimit),
}

/// How a victim is stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// SIGKILL, immediately.
    Kill,
    /// `preStop` hooks and the stop signal now. An [`Action::Kill`](crate::Action::Kill) follows within this duration.
    Graceful(Duration),
}

/// A decision to evict one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    /// The victim.
    pub pod: Arc<Pod>,
    /// Its stats when it was selected.
    pub usage: Option<PodUsage>,
    /// Why it is evicted.
    pub cause: Cause,
    /// How it is stopped.
    pub stop: Stop,
}

impl Eviction {
    /// The threshold violation that caused it. `None` for a storage limit.
    pub fn violation(&self) -> Option<&ThresholdViolation> {
        match &self.cause {
            Cause::Pressure { violation, .. } => Some(violation),
            Cause::StorageLimit(_) => None,
        }
    }

    /// The resource that it is for. A storage limit counts as disk.
    pub fn resource(&self) -> Resource {
        self.violation().map_or(Resource::Disk, ThresholdViolation::resource)
    }

    /// What had been consuming the resource under pressure, if that is known.
    pub fn consumer(&self) -> Option<&Consumer> {
        if let Cause::Pressure { consumer, .. } = &self.cause { consumer.as_ref() } else { None }
    }

    /// The workload rule that applied to the victim. No rule applies to a storage limit.
    pub fn workload_rule(&self) -> Option<&WorkloadRule> {
        let Cause::Pressure { ranking, .. } = &self.cause else { return None };
        ranking.iter().find(|ranked| ranked.pod.uid == self.pod.uid)?.workload_rule.as_deref()
    }

    /// The victim's usage of the resource under pressure or, for a storage limit, its disk usage in bytes.
    pub fn victim_usage(&self) -> Option<u64> {
        match &self.cause {
            Cause::Pressure { ranking, .. } => ranking.iter().find(|ranked| ranked.pod.uid == self.pod.uid)?.usage,
            Cause::StorageLimit(_) => Some(self.usage.as_ref()?.disk.as_ref()?.total().bytes),
        }
    }

    /// A human-readable explanation of why this pod was selected.
    pub fn explanation(&self) -> String {
        let (violation, ranking, consumer, consumer_rule) = match &self.cause {
            Cause::Pressure { violation, ranking, consumer, consumer_rule } => {
                (violation, ranking, consumer, consumer_rule)
            }
            Cause::StorageLimit(limit) => return limit.to_string().trim_end().to_owned(),
        };
        let Some(index) = ranking.iter().position(|ranked| ranked.pod.uid == self.pod.uid) else {
            return format!("{violation}.");
        };
        let (victim, resource) = (&ranking[index], violation.resource());
        let [usage, request] = [victim.usage, victim.request].map(|amount| resource.format_amount(amount.unwrap_or(0)));
        let usage_text = match victim.request_status(resource) {
            RequestStatus::Unmeasured => "has no stats".to_owned(),
            RequestStatus::NoRequestApplies => format!("uses {usage} {resource}"),
            RequestStatus::AboveRequest => format!("uses {usage}, above its request of {request}"),
            RequestStatus::WithinRequest => format!("uses {usage}, within its request of {request}"),
        };
        let is_consumer = consumer.as_ref().and_then(Consumer::uid) == Some(&self.pod.uid);
        let departs_from_ranking = index > 0 && is_consumer && *consumer_rule == ConsumerRule::EvictConsumer;
        let skipped_text = if index == 0 || departs_from_ranking {
            ""
        } else {
            "; the pods before it are skipped or already terminating"
        };
        let mut explanation = format!(
            "{violation}. The pod {usage_text}, has priority {}, and ranks {} of {}{skipped_text}.",
            victim.priority(),
            index + 1,
            ranking.len()
        );
        if let Some(rule) = &victim.workload_rule {
            explanation += &format!(" {}", rule.describe());
        }
        match victim.thrashing_role {
            Some(ThrashingRole::Cause) => explanation += " It makes the node thrash, so page cache counts as used.",
            Some(ThrashingRole::Bystander) => {
                explanation += " A pod within its request is thrashing, so page cache counts as used and room is made.";
            }
            None => {}
        }
        if let Some(rule) = find_deferring_rule(victim, &ranking[index..], resource) {
            explanation += &format!(" Workload rule {} ranks a pod last that would otherwise precede it.", rule.name);
        }
        if let Some(consumer) = consumer {
            let rule_text = match consumer_rule {
                _ if departs_from_ranking => " Evicting the pods before it would not have gained enough time.",
                ConsumerRule::WithinRequest if !is_consumer => " It is within its request, so room is made for it.",
                ConsumerRule::OthersSuffice | ConsumerRule::EvictToGainTime if !is_consumer => {
                    " Evicting up to two pods in its place gains enough time, or covers its growth up to its limit."
                }
                ConsumerRule::EvictionOrder if !is_consumer => {
                    " Its evictionOrder is later, so up to two pods are evicted in its place."
                }
                ConsumerRule::OtherExceedsMore if !is_consumer => " It exceeds its request by far less than this pod.",
                _ => "",
            };
            explanation += &format!(" {}{rule_text}", consumer.describe(resource));
        }
        explanation
    }
}

/// The `Last` rule of one of `later_pods` that would rank before `victim` if neither had a rule.
fn find_deferring_rule<'a>(
    victim: &RankedPod,
    later_pods: &'a [RankedPod],
    resource: Resource,
) -> Option<&'a WorkloadRule> {
    let remove_rule = |ranked: &RankedPod| RankedPod { workload_rule: None, ..ranked.clone() };
    let mut deferred_pods = later_pods.iter().filter(|ranked| ranked.workload_order() == WorkloadOrder::Last);
    let plain_victim = remove_rule(victim);
    deferred_pods
        .find(|ranked| remove_rule(ranked).ranks_before(&plain_victim, resource, Policy::Jettison))?
        .workload_rule
        .as_deref()
}
