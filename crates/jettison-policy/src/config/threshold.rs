//! Eviction thresholds, and their comparison with readings.

use std::fmt;
use std::time::Duration;

use crate::{Policy, Quantity, Reading, Resource, Signal, Tuning};

/// An amount of a resource, as a quantity or as a percentage of its capacity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThresholdValue {
    /// Such as `100Mi`.
    Quantity(Quantity),
    /// Such as `10%`. It is an `f32`, as in the kubelet, because the rounding shows in messages.
    Percent(f32),
}

impl ThresholdValue {
    /// The amount in the unit of `resource`, on a node with this `capacity`.
    pub fn amount(self, resource: Resource, capacity: u64) -> u64 {
        match self {
            Self::Quantity(quantity) => resource.amount(quantity),
            Self::Percent(percent) => (capacity as f64 * f64::from(percent / 100.0)) as u64,
        }
    }

    /// The same amount, in the notation of the kubelet's eviction message.
    pub fn quantity(self, resource: Resource, capacity: u64) -> Quantity {
        match self {
            Self::Quantity(quantity) => quantity,
            Self::Percent(_) if resource == Resource::Cpu => Quantity::from_millis(self.amount(resource, capacity)),
            Self::Percent(_) => Quantity::binary(self.amount(resource, capacity)),
        }
    }
}

impl fmt::Display for ThresholdValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quantity(quantity) => f.write_str(&quantity.to_readable_string()),
            // The literal `100%` would disable the threshold.
            Self::Percent(100.0) => f.write_str("100.0%"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// An eviction threshold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    /// The signal that is compared.
    pub signal: Signal,
    /// The threshold is met when strictly less than this is available.
    pub value: ThresholdValue,
    /// How long the threshold must stay met before it is due. It is zero for a hard threshold.
    pub grace_period: Duration,
    /// How far above `value` the signal must rise before a due threshold is no longer met.
    pub minimum_reclaim: Option<ThresholdValue>,
    /// Whether it is a hard threshold that was not chosen for jettison. See
    /// [`RawSettings::inherited_hard`](crate::RawSettings::inherited_hard).
    pub is_inherited: bool,
}

impl Threshold {
    /// Whether it has no grace period.
    pub fn is_hard(&self) -> bool {
        self.grace_period.is_zero()
    }

    /// The available amount below which it is met.
    pub fn amount(&self, capacity: u64) -> u64 {
        self.value.amount(self.signal.resource(), capacity)
    }

    /// The available amount below which a hard threshold evicts at once, whether or not it is inherited.
    pub fn critical_amount(&self, capacity: u64) -> u64 {
        self.amount(capacity) / Tuning::CRITICAL_AMOUNT_DIVISOR
    }

    /// The same threshold at its [`critical_amount`](Self::critical_amount), for display when the capacity is unknown.
    pub fn to_critical(&self) -> Self {
        let value = match self.value {
            ThresholdValue::Quantity(_) => {
                ThresholdValue::Quantity(self.signal.resource().quantity(self.critical_amount(0)))
            }
            ThresholdValue::Percent(percent) => {
                ThresholdValue::Percent(percent / Tuning::CRITICAL_AMOUNT_DIVISOR as f32)
            }
        };
        Self { value, ..*self }
    }

    /// Whether `policy` tolerates a burst that stays above the [`critical_amount`](Self::critical_amount).
    pub fn tolerates_bursts(&self, policy: Policy) -> bool {
        self.is_inherited && policy.rules().tolerates_bursts
    }

    /// The available amount at which the pressure ends: the threshold plus its minimum reclaim.
    pub fn reclaim_target(&self, capacity: u64) -> u64 {
        let minimum_reclaim = self.minimum_reclaim.map_or(0, |value| value.amount(self.signal.resource(), capacity));
        self.amount(capacity).saturating_add(minimum_reclaim)
    }

    /// Whether even an empty node would meet it, so that enforcing it would evict every pod.
    pub fn exceeds_capacity(&self, reading: Reading) -> bool {
        self.amount(reading.capacity) >= reading.capacity
    }

    /// Whether `policy` enforces it on a node with this `reading`.
    pub fn is_enforced(&self, policy: Policy, reading: Reading) -> bool {
        let rules = policy.rules();
        let is_impossible = rules.ignores_impossible_thresholds && self.exceeds_capacity(reading);
        !is_impossible && (self.signal != Signal::Cpu || rules.enforces_cpu_threshold)
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}<{}", self.signal, self.value)?;
        if self.is_hard() { Ok(()) } else { write!(f, " for {:?}", self.grace_period) }
    }
}

/// A threshold with the reading that meets it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThresholdViolation {
    /// The threshold.
    pub threshold: Threshold,
    /// The reading of its signal.
    pub reading: Reading,
}

impl ThresholdViolation {
    /// The resource under pressure.
    pub fn resource(&self) -> Resource {
        self.threshold.signal.resource()
    }

    /// The available amount below which the threshold is met.
    pub fn threshold_amount(&self) -> u64 {
        self.threshold.amount(self.reading.capacity)
    }

    /// The available amount at which the pressure ends.
    pub fn reclaim_target(&self) -> u64 {
        self.threshold.reclaim_target(self.reading.capacity)
    }

    /// The smallest change in usage that is not noise, relative to this threshold.
    pub fn min_significant_amount(&self) -> u64 {
        (self.threshold_amount() / Tuning::SIGNIFICANT_AMOUNT_DIVISOR).max(Tuning::idle_pod_usage(self.resource()))
    }

    /// The usage at or above which a pod is never skipped as too small, whatever the other pods use.
    pub(crate) fn min_usage_upper_bound(&self) -> u64 {
        self.min_significant_amount().min(Tuning::MAX_SKIPPED_IDLE_PODS * Tuning::idle_pod_usage(self.resource()))
    }

    /// Whether less than the threshold's [`critical_amount`](Threshold::critical_amount) is available.
    pub(crate) fn is_critical(&self) -> bool {
        self.reading.available < self.threshold.critical_amount(self.reading.capacity)
    }

    /// Whether releasing `amount` would bring the signal to its reclaim target.
    pub(crate) fn is_ended_by_release(&self, amount: u64) -> bool {
        self.reading.available.saturating_add(amount) >= self.reclaim_target()
    }

    /// Whether so little is available that no further loss would count as [worsening](Self::has_pressure_worsened).
    pub(crate) fn is_nearly_exhausted(&self) -> bool {
        self.reading.available <= self.threshold_amount() / Tuning::WORSENED_THRESHOLD_DIVISOR
    }

    /// Whether so much of `previous_available` has been consumed that further waiting is unsafe.
    pub(crate) fn has_pressure_worsened(&self, previous_available: u64) -> bool {
        let consumed = previous_available.saturating_sub(self.reading.available);
        consumed > previous_available / Tuning::WORSENED_AVAILABLE_DIVISOR
            && consumed > self.threshold_amount() / Tuning::WORSENED_THRESHOLD_DIVISOR
    }
}

impl fmt::Display for ThresholdViolation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let resource = self.resource();
        write!(f, "{} is {}, ", self.threshold.signal, resource.format_amount(self.reading.available))?;
        if self.reading.available < self.threshold_amount() {
            let kind = if self.threshold.is_hard() { "hard" } else { "soft" };
            write!(f, "below the {kind} threshold of {}", self.threshold.value)
        } else {
            write!(f, "below the minimum reclaim target of {}", resource.format_amount(self.reclaim_target()))
        }
    }
}
