//! Rules for signals that lack a threshold.

use jettison_policy::{Resource, SettingMap, Signal};

use crate::check::context::CheckContext;
use crate::check::finding::{Finding, FindingCode};

/// Finds default hard thresholds that are absent, as happens when `evictionHard` sets only some signals.
pub fn check_dropped_defaults(context: &CheckContext) -> Option<Finding> {
    let config = &context.config;
    let mut dropped_defaults = config.list_default_hard_thresholds();
    dropped_defaults.retain(|signal, value| {
        // A default of 0% is disabled, so dropping it changes nothing.
        value != "0%"
            && config.find_entry(SettingMap::Hard, signal).is_none()
            && signal.parse().is_ok_and(|signal| context.node.supports(signal))
    });
    // The default for imagefs.inodesFree is recent, so most lists that were complete when written lack it.
    if dropped_defaults.keys().all(|signal| signal == Signal::ImageFsInodes.name()) {
        return None;
    }
    let thresholds: Vec<_> = dropped_defaults.iter().map(|(signal, value)| format!("{signal}<{value}")).collect();
    let cause = match config.find_value(&["evictionHard"]) {
        Some(field) => format!("Setting hard thresholds (from {}) dropped the defaults", field.origin),
        None => "Without a --config file the kubelet lacks the defaults".to_owned(),
    };
    let fix = if config.has_distribution() {
        "Add them to those thresholds, which replace the whole list. Use 0% to disable one explicitly."
    } else if config.is_set_by_flag("evictionHard") {
        "Add them to --eviction-hard, which replaces the whole list. Use 0% to disable one explicitly."
    } else if !context.settings.kubelet_version.supports_merging_defaults() {
        "Add them to evictionHard; mergeDefaultEvictionSettings needs kubelet 1.33. Use 0% to disable one explicitly."
    } else {
        "Add them to evictionHard, or set mergeDefaultEvictionSettings: true in the --config file (it has no effect in \
         a drop-in). Use 0% to disable one explicitly."
    };
    Some(Finding::new(FindingCode::DroppedDefaults, format!("{cause} {}.", thresholds.join(", ")), fix))
}

/// Checks that memory has a hard threshold.
pub fn check_memory_threshold(context: &CheckContext) -> Option<Finding> {
    let thresholds = context.settings.thresholds().iter();
    let memory_thresholds: Vec<_> =
        thresholds.filter(|threshold| threshold.signal.resource() == Resource::Memory).collect();
    if memory_thresholds.iter().any(|threshold| threshold.is_hard()) {
        return None;
    }
    let message = if memory_thresholds.is_empty() {
        "There is no memory threshold, so the OOM killer selects the victims. Only a jettison agent that inherits these \
         settings adds one."
    } else {
        "memory.available has no hard threshold, so a fast leak triggers the OOM killer during the soft grace period."
    };
    let fix = "Add memory.available<100Mi, or more, to the hard thresholds.";
    Some(Finding::new(FindingCode::NoMemoryThreshold, message, fix))
}

/// Returns a note if the node is Windows, and one if it reports a capacity of 0 for any signal.
pub fn describe_unsupported_signals(context: &CheckContext) -> Vec<String> {
    let node = &context.node;
    let mut notes = Vec::new();
    if node.is_windows {
        let note = "A node runs Windows. Its kubelet has no inode or PID signals, its memory.available is the commit \
                    limit minus the commit charge, and jettison's agent does not run on it.";
        notes.push(note.to_owned());
    } else if !node.signals_without_capacity.is_empty() {
        let names: Vec<_> = node.signals_without_capacity.iter().map(|signal| signal.name()).collect();
        notes.push(format!(
            "A filesystem reports no capacity for {}, as btrfs does for inodes, so those thresholds are not checked. A \
             percentage is never met there, and the kubelet treats any absolute threshold as always met.",
            names.join(", "),
        ));
    }
    notes
}
