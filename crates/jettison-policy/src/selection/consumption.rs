//! Attributing the growth of a resource's usage to its consumer.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::context::SelectionContext;
use crate::{Measured, Moment, Origin, Pod, RankedPod, Resource, Tuning, Uid};

/// What has been consuming a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumer {
    /// The pod, or `None` for usage outside pods, such as a host process or an image pull.
    pub pod: Option<Arc<Pod>>,
    /// Its growth, in the resource's unit.
    pub growth: u64,
    /// The period over which it grew.
    pub period: Duration,
}

impl Consumer {
    /// A sentence that names it.
    pub fn describe(&self, resource: Resource) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            match &self.pod {
                None => write!(f, "The consumer is outside all pods, where usage")?,
                Some(pod) if pod.origin == Origin::Unknown => write!(f, "The consumer is pod UID {}, which", pod.uid)?,
                Some(pod) if pod.is_critical() => write!(f, "The consumer is critical pod {pod}, which")?,
                Some(pod) => write!(f, "The consumer is pod {pod}, which")?,
            }
            write!(f, " grew by {} in {:.1} s.", resource.format_amount(self.growth), self.period.as_secs_f64())
        })
    }

    pub(crate) fn uid(&self) -> Option<&Uid> {
        self.pod.as_ref().map(|pod| &pod.uid)
    }
}

/// A resource's usage at one time.
#[derive(Clone, Debug)]
pub(crate) struct UsageSample {
    taken_at: Moment,
    /// The last time at which usage was still near that of the sample, and the usage then.
    steady_until: (Moment, u64),
    node_used: u64,
    /// `None` for a pod that is not fully scanned. A pod without stats has no cgroup yet, and is omitted.
    pod_usage: HashMap<Uid, Option<u64>>,
}

impl UsageSample {
    pub fn new(now: Moment, node_used: u64, pods: &[RankedPod]) -> Self {
        let started_pods = pods.iter().filter(|ranked| ranked.stable_usage.is_some());
        let pod_usage = started_pods.map(|ranked| (ranked.pod.uid.clone(), get_exact_usage(ranked))).collect();
        Self { taken_at: now, steady_until: (now, node_used), node_used, pod_usage }
    }

    /// A pod that started after the sample has grown from 0.
    fn get_change(&self, ranked: &RankedPod) -> Option<i128> {
        let previous = self.pod_usage.get(&ranked.pod.uid).copied().unwrap_or(Some(0))?;
        Some(i128::from(get_exact_usage(ranked)?) - i128::from(previous))
    }

    fn is_recent(&self, now: Moment) -> bool {
        now - self.taken_at < Tuning::RECENT_SAMPLE_AGE
    }

    /// An upper bound on the growth of any one pod but `victim`, from the node's usage and the pods' memory ceilings.
    /// Unless the sample is recent, it omits growth that other pods' releases have cancelled.
    fn bound_growth_of_other_pod(&self, victim: &RankedPod, ceilings: &[Measured], context: &SelectionContext) -> u64 {
        let (mut max_growth, mut retained_usage) = (0, 0);
        for Measured { pod, usage } in ceilings.iter().filter(|measured| !context.evicted.contains(&measured.pod.uid)) {
            let previous = self.pod_usage.get(&pod.uid).copied().flatten().unwrap_or(0);
            let ceiling = usage.as_ref().and_then(|usage| usage.memory).unwrap_or(0);
            retained_usage += i128::from(previous.min(ceiling));
            if pod.uid != victim.pod.uid {
                max_growth = max_growth.max(ceiling.saturating_sub(previous));
            }
        }
        // A ceiling includes page cache. The node's change does not, but other pods' releases hide growth in it.
        let released_usage = self.pod_usage.values().flatten().copied().map(i128::from).sum::<i128>() - retained_usage;
        let released_usage = if self.is_recent(context.now) { released_usage } else { 0 };
        let total_growth = i128::from(context.node_used) - i128::from(self.node_used) + released_usage;
        max_growth.min(clamp_to_growth(total_growth - self.get_change(victim).unwrap_or(0)))
    }
}

fn get_exact_usage(ranked: &RankedPod) -> Option<u64> {
    ranked.stable_usage.filter(|_| ranked.unscanned_usage == 0)
}

fn clamp_to_growth(change: i128) -> u64 {
    change.clamp(0, u64::MAX.into()) as u64
}

/// The changes in usage since a sample.
#[derive(Clone, Copy)]
pub(super) struct GrowthWindow<'a> {
    baseline: &'a UsageSample,
    now: Moment,
    node_change: i128,
    /// The sum of the running pods' growth. It exceeds `node_change` if other usage was released meanwhile.
    pod_growth: u64,
    min_significant_amount: u64,
}

impl<'a> GrowthWindow<'a> {
    fn new(baseline: &'a UsageSample, context: &SelectionContext, min_significant_amount: u64) -> Self {
        let growths = context.running_pods().filter_map(|ranked| baseline.get_change(ranked)).map(clamp_to_growth);
        Self {
            baseline,
            now: context.now,
            node_change: i128::from(context.node_used) - i128::from(baseline.node_used),
            pod_growth: growths.fold(0, u64::saturating_add),
            min_significant_amount,
        }
    }

    /// Whether the consumer of this window, which starts before `latest`, may still be growing and has grown far more than
    /// the other pods that `latest` would blame. A pod that starts just before a leak's crossing is such a pod.
    fn outweighs(&self, latest: &Self, context: &SelectionContext) -> bool {
        let Some(Consumer { pod: Some(consumer), growth, .. }) = self.find_consumer(context) else { return false };
        let is_consumer = |ranked: &RankedPod| ranked.pod.uid == consumer.uid;
        let blamed_pods = context.running_pods().filter(|ranked| !is_consumer(ranked) && latest.is_consuming(ranked));
        let Some(blamed) = blamed_pods.max_by_key(|ranked| latest.get_growth(ranked)) else { return false };
        // Over a long period a pod can grow while others shrink, which is no cause of the pressure.
        let net_growth = clamp_to_growth(self.node_change).saturating_sub(self.get_growth(blamed));
        let growth = if self.baseline.is_recent(self.now) { growth } else { growth.min(net_growth) };
        let is_latest_short = self.now - latest.baseline.taken_at < Tuning::MIN_SAMPLE_INTERVAL;
        growth / Tuning::DOMINANT_GROWTH_FACTOR >= latest.get_growth(blamed)
            && (is_latest_short || latest.list_growing_pods(context).any(is_consumer))
    }

    /// Whether the pod has grown by more than noise.
    pub fn has_grown(&self, ranked: &RankedPod) -> bool {
        self.get_growth(ranked) >= self.min_significant_amount
    }

    /// Whether the pod accounts for a large share of the node's growth. Several pods can.
    pub fn is_consuming(&self, ranked: &RankedPod) -> bool {
        self.has_grown(ranked) && self.is_large_share(self.get_growth(ranked))
    }

    /// The running pods that have grown at all.
    pub fn list_growing_pods<'b>(&self, context: &'b SelectionContext) -> impl Iterator<Item = &'b RankedPod> {
        let min_growth = Tuning::idle_pod_usage(context.violation.resource());
        context.running_pods().filter(move |ranked| self.get_growth(ranked) >= min_growth)
    }

    /// The pod that has grown most, if pods have a large share of the growth. Otherwise the host, if most of the growth is outside pods.
    pub fn find_consumer(&self, context: &SelectionContext) -> Option<Consumer> {
        let (resource, running_pods) = (context.violation.resource(), context.running_pods());
        let largest = running_pods.clone().max_by_key(|ranked| self.get_growth(ranked));
        // In a herd of leaks, each pod's own growth can be less than the significant amount.
        if let Some(ranked) = largest.filter(|ranked| self.get_growth(ranked) >= Tuning::idle_pod_usage(resource))
            && self.pod_growth >= self.min_significant_amount
            && self.is_large_share(self.pod_growth)
        {
            return Some(self.create_consumer(Some(ranked.pod.clone()), self.get_growth(ranked)));
        }
        // The growth could be that of a pod whose usage is not known exactly. A pod with no stats has no cgroup yet.
        let measured_pods = running_pods.filter(|ranked| ranked.stable_usage.is_some());
        let pod_change: i128 = measured_pods.map(|ranked| self.baseline.get_change(ranked)).sum::<Option<_>>()?;
        // Pods that shrank are no evidence of growth elsewhere, since their files or shared memory can outlive them.
        let growth = clamp_to_growth(self.node_change - pod_change.max(0));
        let is_dominant = growth >= self.min_significant_amount && i128::from(growth) > pod_change;
        let host = self.create_consumer(None, growth);
        (is_dominant && host.period >= context.max_pod_stats_age * Tuning::STALE_STATS_PERIOD_FACTOR).then_some(host)
    }

    /// The period excludes that in which the node was steady, if the node's later growth covers most of `growth`.
    fn create_consumer(&self, pod: Option<Arc<Pod>>, growth: u64) -> Consumer {
        let UsageSample { taken_at, steady_until: (steady_until, steady_used), node_used, .. } = *self.baseline;
        let later_growth = clamp_to_growth(i128::from(node_used) + self.node_change - i128::from(steady_used));
        let started_at = if later_growth > growth / Tuning::RECENT_GROWTH_DIVISOR { steady_until } else { taken_at };
        Consumer { pod, growth, period: (self.now - started_at).max(Tuning::URGENT_POLL_INTERVAL) }
    }

    fn is_large_share(&self, growth: u64) -> bool {
        growth >= clamp_to_growth(self.node_change).max(self.pod_growth) / Tuning::CONSUMER_SHARE_DIVISOR
    }

    fn get_growth(&self, ranked: &RankedPod) -> u64 {
        self.baseline.get_change(ranked).map_or(0, clamp_to_growth)
    }
}

/// The samples of a resource.
#[derive(Debug, Default)]
pub(crate) struct ConsumptionHistory {
    newer: Option<UsageSample>,
    older: Option<UsageSample>,
    /// From when eviction was first withheld. Over this long window noise cancels out, and a slow leak shows.
    first_withheld: Option<UsageSample>,
}

impl ConsumptionHistory {
    /// Whether `node_used` differs from the last sample by `trigger`. Called at each poll without pressure.
    pub fn needs_sample(&mut self, now: Moment, node_used: u64, trigger: u64) -> bool {
        let Some(newer) = &mut self.newer else { return true };
        let change = node_used.abs_diff(newer.node_used);
        if change < trigger / Tuning::STEADY_USAGE_DIVISOR {
            newer.steady_until = (now, node_used);
        }
        change >= trigger && now - newer.taken_at >= Tuning::MIN_SAMPLE_INTERVAL
    }

    /// Growth before an eviction is not attributed again, since its consumer may be gone.
    pub fn restart_from(&mut self, sample: UsageSample) {
        *self = Self { newer: Some(sample), ..Self::default() };
    }

    pub fn record_withheld_eviction(&mut self, create_sample: impl FnOnce() -> UsageSample) {
        self.first_withheld.get_or_insert_with(create_sample);
    }

    pub fn record_no_pressure(&mut self) {
        self.first_withheld = None;
    }

    /// Whether a pod of which only the memory ceiling is known could have grown far more than `victim`.
    pub fn could_unmeasured_pod_dominate(
        &self,
        victim: &RankedPod,
        ceilings: &[Measured],
        context: &SelectionContext,
    ) -> bool {
        let get_victim_growth = |baseline: &UsageSample| baseline.get_change(victim).map_or(0, clamp_to_growth);
        let latest_growth = self.newer.as_ref().map_or(0, get_victim_growth);
        let min_growth =
            latest_growth.max(context.violation.min_usage_upper_bound()).saturating_mul(Tuning::DOMINANT_GROWTH_FACTOR);
        [&self.newer, &self.older].into_iter().flatten().any(|baseline| {
            baseline.bound_growth_of_other_pod(victim, ceilings, context) >= min_growth.max(get_victim_growth(baseline))
        })
    }

    pub fn has_samples(&self) -> bool {
        self.newer.is_some()
    }

    /// Whether the last sample was taken during an unfinished disk scan.
    pub fn has_unscanned_usage(&self) -> bool {
        self.newer.as_ref().is_some_and(|newer| newer.pod_usage.values().any(Option::is_none))
    }

    pub fn record_sample(&mut self, sample: UsageSample) {
        self.older = self.newer.replace(sample);
    }

    /// The window in which a consumer is looked for: the first that shows a pod as the consumer, of the latest one and
    /// the one since eviction was first withheld, or else the shortest in which the node's usage grew clearly.
    /// An earlier window that [outweighs](GrowthWindow::outweighs) the latest comes first.
    pub(super) fn select_window(&self, context: &SelectionContext) -> Option<GrowthWindow<'_>> {
        // Under lasting pressure, every pod eventually grows by the smaller amount.
        let min_significant_amount = match self.first_withheld {
            Some(_) => context.violation.min_significant_amount(),
            None => context.violation.min_usage_upper_bound(),
        };
        let [latest, earlier, since_withheld] = [&self.newer, &self.older, &self.first_withheld].map(|baseline| {
            baseline.as_ref().map(|baseline| GrowthWindow::new(baseline, context, min_significant_amount))
        });
        if earlier.zip(latest).is_some_and(|(earlier, latest)| earlier.outweighs(&latest, context)) {
            return earlier;
        }
        let shows_pod =
            |window: &GrowthWindow<'_>| window.find_consumer(context).is_some_and(|consumer| consumer.pod.is_some());
        let shows_growth = |window: &GrowthWindow<'_>| {
            clamp_to_growth(window.node_change) >= min_significant_amount * Tuning::CLEAR_GROWTH_FACTOR
        };
        let with_pod = [latest, since_withheld].into_iter().flatten().find(shows_pod);
        with_pod.or_else(|| [latest, earlier].into_iter().flatten().find(shows_growth)).or(latest)
    }

    /// The node's growth in units per second since the last sample, once that is old enough to show a stop.
    pub(super) fn measure_rate_since_sample(&self, now: Moment, node_used: u64) -> Option<f64> {
        let newer = self.newer.as_ref()?;
        let period = now - newer.taken_at;
        let growth = node_used.saturating_sub(newer.node_used);
        (period >= Tuning::MIN_RATE_PERIOD).then(|| growth as f64 / period.as_secs_f64())
    }

    pub(super) fn has_changed(&self, node_used: u64, min_significant_amount: u64) -> bool {
        self.newer.as_ref().is_none_or(|newer| node_used.abs_diff(newer.node_used) >= min_significant_amount)
    }
}
