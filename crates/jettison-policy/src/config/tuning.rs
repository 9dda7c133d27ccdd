//! Every ratio and duration of the eviction heuristics, with its justification.

use std::time::Duration;

use crate::Resource;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The constants of the eviction heuristics. `X_DIVISOR = n` means one nth of the amount that its description names.
#[derive(Clone, Copy, Debug)]
pub struct Tuning;

/// Victim selection.
impl Tuning {
    /// The usage of a pod that does nothing. Evicting a smaller pod frees no measurable amount.
    pub const fn idle_pod_usage(resource: Resource) -> u64 {
        match resource {
            Resource::Memory => 2 * MIB,
            Resource::Disk => MIB,
            Resource::Inodes => 64,
            Resource::Pids => 4,
            Resource::Cpu => 10,
        }
    }

    /// Of the threshold: the smallest change in usage that counts as growth rather than noise.
    pub const SIGNIFICANT_AMOUNT_DIVISOR: u64 = 16;
    /// Of the largest candidate's usage: an upper bound on the minimum usage, so that a node with only small pods
    /// still has candidates.
    pub const LARGEST_CANDIDATE_DIVISOR: u64 = 16;
    /// A pod as large as this many idle pods is never skipped as too small. Otherwise a large threshold would shield
    /// a low-priority pod at the cost of a higher-priority one.
    pub const MAX_SKIPPED_IDLE_PODS: u64 = 16;
    /// Of the victim's usage: an eviction was ineffective if usage outside pods grew by more than this.
    pub const INEFFECTIVE_RELEASE_DIVISOR: u64 = 2;
    /// Consecutive ineffective evictions after which selection is restricted. One can be a coincidence.
    pub const MAX_INEFFECTIVE_EVICTIONS: u32 = 2;
    /// While selection is restricted, a pod that is not growing must be this many times as large as the largest
    /// ineffective victim.
    pub const INEFFECTIVE_VICTIM_SIZE_FACTOR: u64 = 2;
    /// The count of ineffective evictions is reset once the threshold has not been due for this long. A steady leak
    /// outside pods meets the threshold again as soon as it has consumed what the previous victim released.
    pub const INEFFECTIVE_EVICTION_RESET_PERIOD: Duration = Duration::from_mins(1);
    /// The longest deferral for a pod that is missing from the API cache. Some pods never appear there.
    pub const UNKNOWN_POD_TIMEOUT: Duration = Duration::from_secs(30);
}

/// Bursts. An inherited threshold was chosen for the kubelet's 10 s poll, which misses most of them.
impl Tuning {
    /// How long a signal may stay below an inherited hard threshold. It is twice the longest tolerated burst.
    pub const BURST_TOLERANCE: Duration = Duration::from_secs(2);
    /// Of the threshold: below this amount, no wait is safe.
    pub const CRITICAL_AMOUNT_DIVISOR: u64 = 2;
    /// Of the threshold: below the critical amount, a burst is still tolerated if its pods would leave this much after
    /// growing to their requests.
    pub const BURST_RESERVE_DIVISOR: u64 = 4;
    /// That reserve is at least this many idle pods' usage. For memory, that is more than half of the default threshold.
    pub const MIN_BURST_RESERVE_IDLE_PODS: u64 = 32;
    /// A decline is sustained if it shows in three consecutive periods of this length. The last two cover a burst of 5 s.
    pub const TREND_PERIOD: Duration = Duration::from_secs(3);
    /// Of the largest decline in those periods: the smallest decline that counts as part of the same trend.
    pub const SUSTAINED_DECLINE_DIVISOR: u64 = 4;
    /// How long a pod may stay above a storage limit on a filesystem without pressure: the kubelet's poll interval.
    pub const STORAGE_LIMIT_GRACE_PERIOD: Duration = Duration::from_secs(10);
}

/// Attribution of growth to a consumer.
impl Tuning {
    /// Of the headroom: the change in a signal at which pods' usage is sampled again. A leak is thus sampled at
    /// least once on its way to the threshold, and a node far from its threshold almost never.
    pub const SAMPLING_TRIGGER_DIVISOR: u64 = 2;
    /// That change is at least this many significant amounts, so that noise near a threshold replaces no sample.
    pub const MIN_SAMPLING_TRIGGER_FACTOR: u64 = 4;
    /// Growth of the node by this many significant amounts is attributed without looking at an earlier sample.
    pub const CLEAR_GROWTH_FACTOR: u64 = 2;
    /// The earlier sample is the baseline if a pod has since grown this many times as much as those that the latest blames.
    pub const DOMINANT_GROWTH_FACTOR: u64 = 2;
    /// Since a younger sample, a pod's growth counts even if another pod's release has cancelled it for the node.
    pub const RECENT_SAMPLE_AGE: Duration = Duration::from_secs(3);
    /// Of the change that triggers a sample: usage counts as steady until it has changed by this much.
    pub const STEADY_USAGE_DIVISOR: u64 = 4;
    /// Of a consumer's growth: the share that must follow the steady period for that to be left out of the rate.
    pub const RECENT_GROWTH_DIVISOR: u64 = 2;
    /// The shortest interval between samples, which bounds their cost on a node that oscillates near a threshold.
    pub const MIN_SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
    /// No sample is taken this close to a predicted crossing. It exceeds the time to read the stats of 250 pods.
    pub const SAMPLING_MARGIN: Duration = Duration::from_millis(25);
    /// The period without significant growth after which a consumer's rate is measured anew.
    pub const MIN_RATE_PERIOD: Duration = Duration::from_secs(5);
    /// Of the node's growth, or the pods' if that is larger: the share from which a pod counts as consuming.
    pub const CONSUMER_SHARE_DIVISOR: u64 = 4;
    /// Growth is attributed to the host only once it has lasted this many times the maximum age of the pods' stats.
    /// Those of a growing pod then show at least half of its growth.
    pub const STALE_STATS_PERIOD_FACTOR: u32 = 2;
    /// The pods that are evicted in the consumer's place must each defer the next crossing by this long on average.
    /// Two then gain about the time that a replacement needs to start on another node.
    pub const MIN_TIME_GAINED_PER_BYSTANDER: Duration = Duration::from_secs(30);
    /// The ranking applies at any rate of growth if its first pod exceeds its request by this many times as much as
    /// the growing pods do. They may only be starting, and the kubelet and the OOM killer would choose that pod too.
    pub const DOMINANT_EXCESS_FACTOR: u64 = 2;
    /// A workload rule has a pod evicted in the consumer's place for less than [`Self::MIN_TIME_GAINED_PER_BYSTANDER`]
    /// if it releases the consumer's excess divided by this.
    pub const SUBSTITUTE_EXCESS_DIVISOR: u64 = 8;
    /// The last pod that a workload rule has evicted in the consumer's place must release the usage of the largest
    /// alternative divided by this.
    pub const FINAL_SUBSTITUTE_DIVISOR: u64 = 4;
    /// The most pods that are evicted in place of one consumer that is above its request or outside pods.
    pub const MAX_BYSTANDERS_PER_CONSUMER: usize = 2;
    /// That count is forgotten this long after the last such eviction.
    pub const BYSTANDER_COUNT_RESET_PERIOD: Duration = Duration::from_hours(1);
    /// The storm breaker opens at this many evictions within [`STORM_WINDOW`](Self::STORM_WINDOW) that neither stopped
    /// a consumer nor gave a pod its request. It exceeds the bystanders of two consumers.
    pub const MAX_STORM_EVICTIONS: usize = 5;
    /// The same limit while a threshold that was met as soon as it was reloaded stays met. A reload reaches every node at
    /// once, so no roll-out halts a mistaken one.
    pub const MAX_STORM_EVICTIONS_AFTER_RELOAD: usize = 2;
    /// Twice the kubelet's default pressure transition period.
    pub const STORM_WINDOW: Duration = Duration::from_mins(10);
}

/// Waiting for victims and for node-level reclaim.
impl Tuning {
    /// Of the amount that was available when a wait began: the loss beyond which the pressure has worsened, since
    /// the remainder would last no longer than the wait so far.
    pub const WORSENED_AVAILABLE_DIVISOR: u64 = 2;
    /// Of the threshold: a smaller loss is noise, however little was available.
    pub const WORSENED_THRESHOLD_DIVISOR: u64 = 8;
    /// How long a killed pod's usage counts as a pending release. This is the kubelet's `podCleanupTimeout`.
    pub const POD_CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);
    /// How long it still defers another eviction while the pressure is steady. A kubelet that is short of memory,
    /// restarting or deleting many files can take minutes to remove the volumes.
    pub const OVERDUE_RELEASE_TIMEOUT: Duration = Duration::from_mins(5);
    /// The kubelet's `minimumGracePeriodInSeconds`, which it gives the runtime whatever the pod asks for.
    pub const MIN_TERMINATION_GRACE_PERIOD: Duration = Duration::from_secs(2);
    /// Delay between SIGKILL and collecting other pods' stats or reporting, so that neither competes with the
    /// victim's exit for CPU.
    pub const POST_KILL_DELAY: Duration = Duration::from_millis(5);
    /// The longest that node-level reclaim defers an eviction, in case the runtime hangs.
    pub const RECLAIM_TIMEOUT: Duration = Duration::from_mins(1);
    /// Node-level reclaim is not repeated within this interval, which is the kubelet's monitoring interval.
    pub const MIN_RECLAIM_INTERVAL: Duration = Duration::from_secs(10);
}

/// Poll intervals.
impl Tuning {
    /// The interval for the last polls before a crossing that the observed consumption rate predicts.
    pub const MIN_POLL_INTERVAL: Duration = Duration::from_micros(250);
    /// The interval while a hard threshold is met or imminent.
    pub const URGENT_POLL_INTERVAL: Duration = Duration::from_millis(1);
    /// The interval while node-level reclaim runs.
    pub const RECLAIM_POLL_INTERVAL: Duration = Duration::from_millis(2);
    /// The interval in states that can last for hours: a withheld eviction, or a node that is full of page cache.
    pub const SUSTAINED_POLL_INTERVAL: Duration = Duration::from_millis(10);
    /// The interval for soft thresholds, whose grace period makes a late observation harmless.
    pub const SOFT_POLL_INTERVAL: Duration = Duration::from_millis(100);
    /// The interval far from every threshold. `fallocate` consumes faster than any rate, so no headroom justifies more.
    pub const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
    /// The longest delay between the fastest consumer's crossing and its detection, however large the threshold.
    pub const MAX_DETECTION_DELAY: Duration = Duration::from_millis(8);
    /// Of the threshold: the most that the fastest consumer may take beyond the crossing between two polls.
    pub const MAX_OVERSHOOT_DIVISOR: u64 = 2;
    /// Of the fastest consumer's rate: a consumer this slow is detected with no overshoot. Assuming the fastest rate
    /// instead would keep a CPU busy on a node that stays just above its threshold.
    pub const TYPICAL_RATE_DIVISOR: u64 = 8;
    /// The next poll comes after this fraction of the time to the predicted crossing.
    pub const PREDICTED_CROSSING_FRACTION: f64 = 0.5;
    /// Of the time in which a signal's headroom could be consumed: how long its reading is reused by other signals' polls.
    pub const READING_AGE_DIVISOR: u32 = 4;
    /// The observed consumption rate rises at once, and falls by at most this factor at each poll.
    pub const CONSUMPTION_RATE_DECAY: f64 = 0.5;

    /// An eviction is prepared when the trend of the last seconds predicts a crossing within this time.
    pub const PREPARATION_LEAD_TIME: Duration = Duration::from_millis(60);
    /// It is not prepared this close to the crossing, which preparing could delay.
    pub const MIN_PREPARATION_LEAD_TIME: Duration = Duration::from_millis(3);
    /// The interval between preparations for one resource. It doubles after each, so that a signal which oscillates near
    /// its threshold costs little.
    pub const MIN_PREPARATION_INTERVAL: Duration = Duration::from_millis(90);
    /// The upper bound of that interval. An eviction resets it, and so does twice this time without a preparation.
    pub const MAX_PREPARATION_INTERVAL: Duration = Duration::from_secs(10);
    /// A preparation reads the stats of at most this many pods, so that it takes a few milliseconds on a full node.
    pub const MAX_PODS_MEASURED_IN_PREPARATION: usize = 4;
    /// How long a list that a node has fetched in a preparation replaces a new one.
    pub const MAX_PREPARATION_AGE: Duration = Duration::from_millis(100);

    /// The largest step by which a signal moves under a steady load. The kernel charges memory in batches of 256 KiB
    /// for each CPU.
    pub const fn signal_granularity(resource: Resource) -> u64 {
        if matches!(resource, Resource::Memory) { MIB / 2 } else { 0 }
    }

    /// The fastest plausible consumption in units per second. `None` for CPU, which is itself a rate.
    pub fn max_consumption_rate(resource: Resource, capacity: u64) -> Option<u64> {
        match resource {
            // One CPU faults in about 2 GiB/s of small pages, and larger nodes have more CPUs.
            Resource::Memory => Some((8 * GIB).max(capacity / 4)),
            // Buffered writes reserve their blocks at the speed of memory.
            Resource::Disk => Some(4 * GIB),
            Resource::Inodes => Some(200_000),
            Resource::Pids => Some(100_000),
            Resource::Cpu => None,
        }
    }

    /// The time that the fastest plausible consumer needs for `amount`. For CPU it is unlimited.
    pub fn compute_time_to_consume(resource: Resource, amount: u64, capacity: u64) -> Duration {
        let max_rate = Self::max_consumption_rate(resource, capacity);
        max_rate.map_or(Duration::MAX, |max_rate| Duration::from_secs_f64(amount as f64 / max_rate as f64))
    }

    /// The shortest interval that headroom alone causes. It is longer for signals that cost more to read.
    pub const fn min_headroom_poll_interval(resource: Resource) -> Duration {
        match resource {
            Resource::Memory => Self::URGENT_POLL_INTERVAL,
            Resource::Pids => Duration::from_millis(2),
            Resource::Disk | Resource::Inodes => Duration::from_millis(5),
            Resource::Cpu => Self::MAX_POLL_INTERVAL,
        }
    }
}

/// Available memory and page cache.
impl Tuning {
    /// Mapped page cache up to this size is assumed to be running programs, which would thrash if it were reclaimed.
    pub const PROGRAM_CACHE_BYTES: u64 = 256 * MIB;
    /// The memory margins are fractions of a scale, which is the threshold up to this size, the kubelet's default. How
    /// fast memory is consumed and reclaimed does not depend on the threshold, so a larger one needs no more margin.
    /// A node can thrash only while less than the threshold plus the scale is available, including cache.
    pub const MAX_MARGIN_SCALE_BYTES: u64 = 100 * MIB;
    /// Of that scale: less cache than this counts as used, since reclaiming it would gain little.
    pub const MIN_AVAILABLE_CACHE_DIVISOR: u64 = 4;
    /// Of that scale: cache reclaim starts this far above the kubelet's highest threshold, so that it takes effect
    /// before the kubelet observes a crossing. It stops twice as far above.
    pub const CACHE_RECLAIM_MARGIN_DIVISOR: u64 = 2;
    /// Of that margin: the part that is kept once reclaimed pages have been read again.
    pub const CACHE_RECLAIM_BACKOFF_DIVISOR: u64 = 4;
    /// How long cache that was read again after a reclaim counts as hot.
    pub const CACHE_RECLAIM_BACKOFF_PERIOD: Duration = Duration::from_mins(10);
    /// A pod that refaults this much between two reclaims has a hot cache. A program's start refaults less.
    pub const HOT_CACHE_REFAULT_BYTES: u64 = 8 * MIB;
    /// Of the scale: cache reclaim stops when no more cache than this is left.
    pub const MIN_RECLAIMED_CACHE_DIVISOR: u64 = 64;
    /// How long cache that the kernel did not release counts as used before reclaim is tried again.
    pub const UNRECLAIMABLE_CACHE_PERIOD: Duration = Duration::from_secs(10);
    /// Of free memory: `memory.stat` is flushed when free memory has changed by more than this.
    pub const STAT_FLUSH_DIVISOR: u64 = 1024;
    /// How long a cgroup's `memory.stat` is combined with newer values of its usage counter, if the result meets no
    /// threshold. The error is that of the kernel's own batching on 16 CPUs.
    pub const MAX_STAT_AGE_NEAR_THRESHOLD: Duration = Duration::from_millis(2);
    /// How long `memory.stat` is reused while free memory alone is far above every threshold, and changes by less than
    /// [`Self::MIN_SAMPLE_TOLERANCE_BYTES`].
    pub const MAX_STAT_AGE: Duration = Duration::from_secs(5);
    /// A cgroup with less free memory than this is reclaiming, so its usage can be constant while cache is replaced
    /// by a leak. Its `memory.stat` is flushed at every poll.
    pub const CGROUP_AT_LIMIT_BYTES: u64 = 4 * MIB;
    /// Of a machine's memory: the gap between the kernel's watermarks at the default `vm.watermark_scale_factor`.
    pub const WATERMARK_GAP_DIVISOR: u64 = 1000;
    /// The reserve ends at most this far, or that default gap, above the `low` watermark, at which reclaim starts.
    pub const MAX_WATERMARK_MARGIN_BYTES: u64 = GIB;
    /// Of available memory: the change in its indicator after which a costly term is sampled again.
    pub const SAMPLE_TOLERANCE_DIVISOR: u64 = 16;
    /// That change is at least this, which exceeds the noise of the kernel's per-CPU batches on a small machine.
    pub const MIN_SAMPLE_TOLERANCE_BYTES: u64 = 4 * MIB;
    /// Samples are at least this many times their cost apart, which limits them to 5% of a CPU.
    pub const SAMPLE_COST_FACTOR: u32 = 20;
    /// Of available memory: a larger term could hide a crossing, so its age is limited by the consumption rate.
    pub const LARGE_TERM_DIVISOR: u64 = 2;
    /// The age at which a sample is always replaced, so that a changed sysctl is noticed.
    pub const MAX_SAMPLE_AGE: Duration = Duration::from_secs(10);
    /// The window over which the paging rates are measured.
    pub const THRASHING_WINDOW: Duration = Duration::from_secs(1);
    /// The lowest major fault rate of thrashing. Each major fault blocks a task, so this shows stall even without PSI.
    /// A sequential scan with `read` refaults all of a large file, but causes no major fault.
    pub const THRASHING_FAULTS_PER_SECOND: u64 = 200;
    /// The lowest refault rate of thrashing: one 4 KiB page for each of those faults. A first read is no refault.
    pub const THRASHING_REFAULT_BYTES_PER_SECOND: u64 = Self::THRASHING_FAULTS_PER_SECOND * 4096;
    /// Of a window: the shortest PSI stall of thrashing. It is low because PSI omits the wait for a page that was
    /// never on the active list.
    pub const THRASHING_STALL_DIVISOR: u32 = 100;
    /// Of the major faults: the share that the node's own reclaim must explain. Of those and of the node's page cache:
    /// the share from which a pod is a cause of the thrashing.
    pub const THRASHING_SHARE_DIVISOR: u64 = 4;
    /// More growth than this in other usage during the windows is a leak that displaces the cache, as one of 1 MiB/s does.
    pub const THRASHING_MAX_GROWTH_BYTES: u64 = 3 * MIB;
    /// Consecutive windows at those rates that count as thrashing. Restarting a large program reaches them, but for
    /// fewer windows.
    pub const THRASHING_WINDOW_COUNT: u32 = 5;
}
