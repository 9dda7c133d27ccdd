//! Memory, thread and CPU usage of a process's descendants.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::iter::{self, Sum};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, RawPid};

use super::traversal::{Descendant, list_children, traverse_subtrees};
use crate::process::syscalls;
use crate::{KernelFile, parse_field, procfs};

/// Delay between discovery passes, per thread in the tree. A pass costs about a tenth of this, which bounds its share
/// of CPU time for any tree size.
const DISCOVERY_DELAY_PER_THREAD: Duration = Duration::from_micros(100);
/// Delay between PSS updates, per resident MiB. Reading `smaps_rollup` makes the kernel walk the page tables.
const PSS_DELAY_PER_MIB: Duration = Duration::from_micros(200);
/// The fixed cost of reading one process's `smaps_rollup`, as an equivalent resident size.
const PSS_OVERHEAD_MIB: u64 = 8;
/// A tree with more threads than this is reniced to [`MAX_NICE`].
const RENICE_THREAD_COUNT: u64 = 32;
const MAX_NICE: i32 = 19;
/// A discovery pass that finds at least this many new processes indicates a fork burst.
const FORK_BURST_PROCESS_COUNT: usize = 32;
/// How long a fork burst is assumed to continue after it was last observed.
const FORK_BURST_DURATION: Duration = Duration::from_millis(200);
/// The maximum time by which a fork burst postpones a PSS update.
const FORK_BURST_PSS_DELAY: Duration = Duration::from_secs(2);
/// The minimum interval over which CPU usage is averaged. The kernel reports CPU time in ticks of 10 ms.
const CPU_SAMPLE_INTERVAL: Duration = Duration::from_millis(500);
/// The numbers of the `utime`, `stime`, `cutime` and `cstime` fields in proc_pid_stat(5).
const STAT_CPU_TIMES: RangeInclusive<usize> = 14..=17;
/// The number of the `startstack` field.
const STAT_STACK_ADDRESS: usize = 28;

/// The total usage of the processes in a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TreeUsage {
    /// Resident anonymous and shared memory. File-backed pages are reclaimable, so they are excluded.
    pub memory_bytes: u64,
    pub thread_count: u64,
    pub process_count: u64,
    pub millicores: u64,
}

impl Sum for TreeUsage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        usages.fold(Self::default(), |total, usage| Self {
            memory_bytes: total.memory_bytes + usage.memory_bytes,
            thread_count: total.thread_count + usage.thread_count,
            process_count: total.process_count + usage.process_count,
            millicores: total.millicores + usage.millicores,
        })
    }
}

#[derive(Debug)]
struct TrackedProcess {
    pid: Pid,
    parent_pid: Pid,
    /// `/proc/PID/status`. The open file keeps referring to this process even if its PID is reused.
    status_file: KernelFile,
    resident_bytes: u64,
    /// The part of `resident_bytes` that only forks can share.
    anonymous_bytes: u64,
    /// As of the last PSS update. A fork inherits it, and `exec` randomizes it.
    stack_address: Option<u64>,
    /// The part of `resident_bytes` that is charged to other processes. Until the first PSS update, that is all of it.
    shared_bytes: u64,
    thread_count: u64,
    is_reniced: bool,
}

impl TrackedProcess {
    fn open(Descendant { pid, parent_pid }: Descendant) -> Option<Self> {
        Some(Self {
            pid,
            parent_pid,
            status_file: KernelFile::open(format!("/proc/{pid}/status")).ok()?,
            resident_bytes: 0,
            anonymous_bytes: 0,
            stack_address: None,
            shared_bytes: u64::MAX,
            thread_count: 0,
            is_reniced: false,
        })
    }

    /// Rereads the status file. Returns whether the process still exists.
    fn refresh_status(&mut self) -> bool {
        let parse_status = |status: &str| {
            let anonymous_kib = parse_field(status, "RssAnon:").unwrap_or(0);
            Some((parse_field(status, "Threads:")?, procfs::parse_resident_bytes(status).unwrap_or(0), anonymous_kib))
        };
        let Ok((thread_count, resident_bytes, anonymous_kib)) = self.status_file.read(parse_status) else {
            return false;
        };
        self.anonymous_bytes = anonymous_kib * 1024;
        self.thread_count = thread_count;
        self.resident_bytes = resident_bytes;
        self.shared_bytes = self.shared_bytes.min(resident_bytes);
        true
    }

    fn update_shared_bytes(&mut self) {
        self.stack_address = read_stack_address(self.pid);
        // Between vfork and exec, a child reports all of its parent's memory as its own.
        self.shared_bytes = if syscalls::is_same_address_space(self.pid.as_raw_pid(), self.parent_pid.as_raw_pid()) {
            u64::MAX
        } else {
            read_pss_bytes(self.pid).map_or(0, |pss_bytes| self.resident_bytes.saturating_sub(pss_bytes))
        };
    }
}

#[derive(Clone, Copy, Debug)]
struct CpuSample {
    taken_at: Instant,
    cpu_time: Duration,
}

/// Tracks the descendants of one process.
#[derive(Debug)]
pub struct ProcessTree {
    root_pid: Pid,
    processes: BTreeMap<RawPid, TrackedProcess>,
    next_discovery_at: Instant,
    next_pss_update_at: Instant,
    last_fork_burst_at: Option<Instant>,
    last_cpu_sample: CpuSample,
    millicores: u64,
}

impl ProcessTree {
    /// The memory and threads of `root_pid` itself are not counted.
    pub fn new(root_pid: Pid) -> Self {
        let now = Instant::now();
        Self {
            root_pid,
            processes: BTreeMap::new(),
            next_discovery_at: now,
            next_pss_update_at: now,
            last_fork_burst_at: None,
            last_cpu_sample: CpuSample { taken_at: now, cpu_time: Duration::ZERO },
            millicores: 0,
        }
    }

    /// Measures the tree with one read per process, plus rate-limited discovery, PSS and CPU passes. Also renices a
    /// tree that has more than [`RENICE_THREAD_COUNT`] threads.
    pub fn measure_usage(&mut self) -> TreeUsage {
        let now = Instant::now();
        let is_discovery_due = now >= self.next_discovery_at;
        if is_discovery_due && self.discover_processes() >= FORK_BURST_PROCESS_COUNT {
            self.last_fork_burst_at = Some(now);
        }
        self.refresh_processes();
        let thread_count = self.processes.values().map(|process| process.thread_count).sum();
        if is_discovery_due {
            self.next_discovery_at = now + DISCOVERY_DELAY_PER_THREAD * thread_count as u32;
            if thread_count > RENICE_THREAD_COUNT {
                self.renice_process_groups();
            }
        }
        self.update_shared_memory(now);
        if now - self.last_cpu_sample.taken_at >= CPU_SAMPLE_INTERVAL {
            self.sample_cpu(now);
        }
        TreeUsage {
            memory_bytes: self.sum_memory_bytes(),
            thread_count,
            process_count: self.processes.len() as u64,
            millicores: self.millicores,
        }
    }

    /// A fork that has exited or is not tracked yet takes its share out of the others' PSS. So each group of forks counts
    /// as at least its largest member, or a pod that replaces its workers would appear to shrink and grow.
    fn sum_memory_bytes(&self) -> u64 {
        let mut groups = HashMap::<_, (u64, u64)>::new();
        for process in self.processes.values() {
            let (charged_bytes, min_bytes) = groups.entry(process.stack_address).or_default();
            *charged_bytes += process.resident_bytes - process.shared_bytes;
            *min_bytes = process.stack_address.map_or(0, |_| process.anonymous_bytes.max(*min_bytes));
        }
        groups.into_values().map(|(charged_bytes, min_bytes)| charged_bytes.max(min_bytes)).sum()
    }

    /// Starts tracking new descendants, and returns their number.
    ///
    /// A pass stops at about twice the known process count, because a fork bomb can grow as fast as it is traversed. A
    /// pass can miss a process while others fork and exit, so it never removes one.
    fn discover_processes(&mut self) -> usize {
        let known_count = self.processes.len();
        let max_count = 2 * known_count + FORK_BURST_PROCESS_COUNT;
        for descendant in traverse_subtrees(self.root_pid, list_children(self.root_pid)) {
            if let Some(process) = self.processes.get_mut(&descendant.pid.as_raw_pid()) {
                process.parent_pid = descendant.parent_pid;
            } else if let Some(process) = TrackedProcess::open(descendant) {
                self.processes.insert(descendant.pid.as_raw_pid(), process);
            }
            if self.processes.len() >= max_count {
                break;
            }
        }
        self.processes.len() - known_count
    }

    /// Rereads each process's status, and removes the processes that have exited.
    fn refresh_processes(&mut self) {
        self.processes.retain(|_, process| process.refresh_status());
    }

    /// A cgroup would give all its threads one CPU share. Without one, many threads would starve the caller of CPU.
    fn renice_process_groups(&mut self) {
        let mut groups = HashSet::new();
        for process in self.processes.values_mut().filter(|process| !process.is_reniced) {
            process.is_reniced = true;
            groups.extend(process::getpgid(Some(process.pid)).ok());
        }
        for group in groups {
            if group != self.root_pid && group != process::getpgrp() {
                let _ = process::setpriority_pgrp(Some(group), MAX_NICE);
            }
        }
    }

    /// A page that several processes map is in the RSS of each. The proportional set size (PSS) counts it once.
    fn update_shared_memory(&mut self, now: Instant) {
        if self.processes.len() == 1 {
            self.processes.values_mut().for_each(|process| process.shared_bytes = 0);
            self.next_pss_update_at = now;
            return;
        }
        // Reading `smaps_rollup` blocks while the process forks, which would delay the thread count during a burst.
        let is_in_fork_burst = self.last_fork_burst_at.is_some_and(|burst_at| now - burst_at < FORK_BURST_DURATION);
        let extra_delay = if is_in_fork_burst { FORK_BURST_PSS_DELAY } else { Duration::ZERO };
        if now < self.next_pss_update_at + extra_delay {
            return;
        }
        self.processes.values_mut().for_each(TrackedProcess::update_shared_bytes);
        // If a process exited during the pass, its share is already in the PSS of the processes read after it.
        self.refresh_processes();
        let cost_mib: u64 =
            self.processes.values().map(|process| (process.resident_bytes >> 20) + PSS_OVERHEAD_MIB).sum();
        self.next_pss_update_at = Instant::now() + PSS_DELAY_PER_MIB * cost_mib as u32;
    }

    fn sample_cpu(&mut self, now: Instant) {
        // PID order reads parents first, so the time of a child that is reaped during the pass is not counted twice.
        let pids = iter::once(self.root_pid).chain(self.processes.values().map(|process| process.pid));
        let ticks: u64 = pids.filter_map(read_cpu_ticks).sum();
        let cpu_time = Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64);
        let previous = std::mem::replace(&mut self.last_cpu_sample, CpuSample { taken_at: now, cpu_time });
        let cores = cpu_time.saturating_sub(previous.cpu_time).div_duration_f64(now - previous.taken_at);
        self.millicores = (cores * 1000.0) as u64;
    }
}

/// Returns the proportional set size of anonymous and shared memory.
fn read_pss_bytes(pid: Pid) -> Option<u64> {
    let rollup_file = KernelFile::open(format!("/proc/{pid}/smaps_rollup")).ok()?;
    rollup_file
        .read(|rollup| Some((parse_field(rollup, "Pss_Anon:")? + parse_field(rollup, "Pss_Shmem:")?) * 1024))
        .ok()
}

/// `None` for a process that is exiting or may not be inspected, for which the kernel shows 0.
fn read_stack_address(pid: Pid) -> Option<u64> {
    let stat = procfs::read_lossy(format!("/proc/{pid}/stat")).ok()?;
    procfs::parse_stat_field(&stat, STAT_STACK_ADDRESS)?.parse().ok().filter(|address| *address != 0)
}

/// Returns the CPU time of `pid` and of the children that it has reaped, in clock ticks.
fn read_cpu_ticks(pid: Pid) -> Option<u64> {
    let stat = procfs::read_lossy(format!("/proc/{pid}/stat")).ok()?;
    STAT_CPU_TIMES.map(|field_number| procfs::parse_stat_field(&stat, field_number)?.parse::<u64>().ok()).sum()
}
