//! Detects growth in the agent's resource usage over its lifetime.

use std::time::Duration;
use std::{array, fmt, fs};

use jettison_lab::{Agent, Node, poll_with_timeout};

struct Metric {
    name: &'static str,
    max_growth: i64,
}

const METRICS: [Metric; 5] = [
    // An agent's first API outage adds up to 1.2 MiB, once: the locked heap keeps the space of 16 pending evictions.
    Metric { name: "heap KiB", max_growth: 1536 },
    Metric { name: "open files", max_growth: 2 },
    // Idle connections to the API server stay open for some time, so this count varies most.
    Metric { name: "sockets", max_growth: 8 },
    // Each reload replaces the threads that read signals.
    Metric { name: "threads", max_growth: 2 },
    Metric { name: "journal bytes", max_growth: 1024 },
];
/// A process with fewer samples is not checked.
const MIN_SAMPLE_COUNT: usize = 5;
/// The flight recorder closes the files of an ended pod at its next sample, within 20 s.
const FILE_CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// A value for each of [`METRICS`].
type Sample = [i64; METRICS.len()];

/// The minimum of each metric in the two halves of one process's lifetime.
/// A resource leak raises the minimum, and a temporary burst does not.
struct Comparison {
    sample_count: usize,
    first_half: Sample,
    second_half: Sample,
}

impl Comparison {
    /// Each metric with its minimum in the first and the second half.
    fn changes(&self) -> impl Iterator<Item = (&'static Metric, i64, i64)> {
        METRICS.iter().enumerate().map(|(index, metric)| (metric, self.first_half[index], self.second_half[index]))
    }
}

/// Samples of the idle agent, for each agent process.
pub struct FootprintHistory {
    samples_by_process: Vec<Vec<Sample>>,
}

impl FootprintHistory {
    pub fn new() -> Self {
        Self { samples_by_process: vec![Vec::new()] }
    }

    pub fn record_restart(&mut self) {
        self.samples_by_process.push(Vec::new());
    }

    /// Returns the sample as text.
    pub fn record_sample(&mut self, agent: &Agent, node: &Node) -> String {
        let process = agent.process();
        let descriptors = process.list_descriptors();
        let socket_count = descriptors.iter().filter(|target| target.starts_with("socket:")).count();
        let journal = fs::metadata(node.path(Node::JOURNAL_PATH)).expect("the agent has no journal");
        let sample = [
            process.read_memory_bytes("RssAnon:") / 1024,
            (descriptors.len() - socket_count) as i64,
            socket_count as i64,
            process.read_thread_count(),
            journal.len().cast_signed(),
        ];
        self.samples_by_process.last_mut().expect("the list is never empty").push(sample);
        let values = METRICS.iter().zip(sample).map(|(metric, value)| format!("{} {value}", metric.name));
        values.collect::<Vec<_>>().join(", ")
    }

    /// Describes each metric that grew by more than its `max_growth`.
    pub fn list_violations(&self) -> Vec<String> {
        let mut violations = Vec::new();
        for comparison in self.compare_halves() {
            for (metric, before, after) in comparison.changes() {
                if after - before > metric.max_growth {
                    violations.push(format!("the agent's {} grew from {before} to {after}", metric.name));
                }
            }
        }
        violations
    }

    fn compare_halves(&self) -> impl Iterator<Item = Comparison> {
        self.samples_by_process.iter().filter(|samples| samples.len() >= MIN_SAMPLE_COUNT).map(|samples| {
            // The first sample is skipped, because the heap has not yet reached its working size.
            let warm_samples = &samples[1..];
            let (first_half, second_half) = warm_samples.split_at(warm_samples.len() / 2);
            Comparison {
                sample_count: samples.len(),
                first_half: compute_minimums(first_half),
                second_half: compute_minimums(second_half),
            }
        })
    }
}

/// Waits until the agent has no open file in the cgroup of a removed pod. Returns those that remain at the timeout.
pub fn wait_until_pod_files_are_closed(agent: &Agent, node: &Node) -> Vec<String> {
    let mut stale_files = Vec::new();
    poll_with_timeout(FILE_CLOSE_TIMEOUT, || {
        let pod_cgroups = node.list_pod_cgroups();
        let is_removed_pod =
            |name: &str| name.starts_with("pod") && !pod_cgroups.iter().any(|cgroup| cgroup.ends_with(name));
        stale_files = agent.process().list_descriptors();
        stale_files.retain(|target| target.contains("/kubepods/") && target.split('/').any(is_removed_pod));
        stale_files.is_empty().then_some(())
    });
    stale_files
}

fn compute_minimums(samples: &[Sample]) -> Sample {
    array::from_fn(|index| samples.iter().map(|sample| sample[index]).min().unwrap_or(0))
}

impl fmt::Display for FootprintHistory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Agents: {}", self.samples_by_process.len())?;
        if self.compare_halves().next().is_none() {
            write!(formatter, ", none with the {MIN_SAMPLE_COUNT} iterations needed to check growth")?;
        }
        for comparison in self.compare_halves() {
            let changes =
                comparison.changes().map(|(metric, before, after)| format!("{} {before} to {after}", metric.name));
            let changes = changes.collect::<Vec<_>>().join(", ");
            write!(formatter, "\nOne agent over {} iterations: {changes}", comparison.sample_count)?;
        }
        Ok(())
    }
}
