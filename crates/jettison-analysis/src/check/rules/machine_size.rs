//! The rule for a memory threshold that is small beside the kernel's own margins.

use jettison_policy::{Resource, Signal, Tuning};

use super::units::check_threshold_unit;
use crate::check::context::CheckContext;
use crate::check::finding::{Finding, FindingCode};

/// Twice the 125 pages by which each CPU's share of a kernel counter can lag.
const COUNTER_MARGIN_BYTES_PER_CPU: u64 = 1 << 20;

pub fn check_memory_threshold_size(context: &CheckContext) -> Option<Finding> {
    let threshold = context.find_hard_threshold(Signal::Memory).filter(|_| !context.node.is_windows)?;
    // A wrong unit has its own finding.
    if check_threshold_unit(context, threshold).is_some() {
        return None;
    }
    let capacity = context.capacity(Signal::Memory)?;
    let cpu_count = context.capacity(Signal::Cpu).unwrap_or(0) / 1000;
    let format_amount = |bytes| Resource::Memory.format_amount(bytes);
    let (watermark_gap, counter_margin) = (
        capacity / Tuning::WATERMARK_GAP_DIVISOR,
        cpu_count.min(u32::MAX.into()).saturating_mul(COUNTER_MARGIN_BYTES_PER_CPU),
    );
    let min_amount = watermark_gap.max(counter_margin);
    if threshold.amount(capacity) >= min_amount {
        return None;
    }
    let min_amount = min_amount.next_multiple_of(1 << 20);
    let cause = match watermark_gap >= counter_margin {
        true => format!("the gap between the kernel's watermarks on a node with {}", format_amount(capacity)),
        false => format!("the margin that the kernel's memory counters need on a node with {cpu_count} CPUs"),
    };
    let message = format!(
        "{} is less than {}, {cause}. The node can stall or run out of memory before the threshold is met.",
        context.describe_threshold(threshold),
        format_amount(min_amount),
    );
    let fix = format!("Raise it to at least {}Mi.", min_amount >> 20);
    Some(Finding::new(FindingCode::SmallForMachine, message, fix))
}
