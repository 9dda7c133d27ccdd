//! The reaper thread: it sweeps killed pods until no process is left, so that the eviction loop never waits for them.

use std::io;
use std::sync::Arc;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use jettison_linux::KillSweep;
use jettison_linux::cgroup::{PidsReader, PodCgroup};
use jettison_linux::process::priority::{RealTimePriority, set_real_time_priority};
use jettison_policy::Uid;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::messages::WorkerCommand;

const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(1);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// Of the time since the latest kill: the sweep interval. Most pods exit in milliseconds, and one that is stuck in the
/// kernel is swept less and less often.
const SWEEP_INTERVAL_DIVISOR: u32 = 8;
/// While pods are only exiting, the interval is at least this many times the last sweep's duration. A sweep runs at
/// real-time priority, and so takes CPU time from victims that need it to exit.
const SWEEP_COST_FACTOR: u32 = 4;

/// How often a stopped pod's task count is read. crun takes longer than this from joining the cgroup to starting a command.
const RESTART_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// The task count of a pod in which only the sandbox runs.
const SANDBOX_TASK_COUNT: u64 = 1;

/// A pod that has been sent its first SIGKILL.
#[derive(Debug)]
pub(super) struct KilledPod {
    pub uid: Uid,
    pub cgroup: PodCgroup,
    pub sandbox_ids: Arc<[String]>,
    /// A sweep whose processes' memory has yet to be released.
    pub killed: KillSweep,
    /// Otherwise its memory is not urgent, and is left to the exiting processes.
    pub is_for_memory: bool,
}

/// A killed pod that has had no process left, and whose cgroup still exists.
///
/// `pids.max=0` does not keep the kubelet from restarting it. crun forks outside the cgroup and then moves in, which the
/// limit allows, and systemd resets the limit when it reloads.
struct StoppedPod {
    pod: KilledPod,
    pids: Option<PidsReader>,
    swept_at: Instant,
}

/// The handle of the reaper thread, which ends when this is dropped.
pub struct Reaper {
    queue: UnboundedSender<KilledPod>,
    thread: Thread,
}

impl Reaper {
    /// The thread sends [`WorkerCommand::VictimStopped`] for each pod that has no process left.
    pub fn start(commands: UnboundedSender<WorkerCommand>) -> io::Result<Self> {
        let (queue, receiver) = unbounded_channel();
        let thread = thread::Builder::new().name("reaper".into()).spawn(move || reap_pods(receiver, &commands))?;
        Ok(Self { queue, thread: thread.thread().clone() })
    }

    /// A handle without a thread. The caller receives the killed pods.
    pub(super) fn without_thread() -> (Self, UnboundedReceiver<KilledPod>) {
        let (queue, receiver) = unbounded_channel();
        (Self { queue, thread: thread::current() }, receiver)
    }

    pub(super) fn add_pod(&self, pod: KilledPod) {
        // The thread outlives its handle.
        let _ = self.queue.send(pod);
        self.thread.unpark();
    }
}

fn reap_pods(mut queue: UnboundedReceiver<KilledPod>, commands: &UnboundedSender<WorkerCommand>) {
    // The eviction loop logs a failure to raise scheduling priority.
    let _ = set_real_time_priority(RealTimePriority::Low);
    while let Some(first_pod) = queue.blocking_recv() {
        let (mut exiting, mut stopped) = (vec![first_pod.raise_cpu_weight()], Vec::new());
        let (mut last_kill_at, mut sweep_duration) = (Instant::now(), Duration::ZERO);
        while !(queue.is_closed() || exiting.is_empty() && stopped.is_empty()) {
            exiting.iter_mut().for_each(KilledPod::release_memory);
            let interval = if exiting.is_empty() {
                RESTART_POLL_INTERVAL
            } else {
                last_kill_at.elapsed() / SWEEP_INTERVAL_DIVISOR
            };
            let interval = interval.max(sweep_duration * SWEEP_COST_FACTOR);
            let interval = if stopped.is_empty() { interval } else { interval.min(RESTART_POLL_INTERVAL) };
            thread::park_timeout(interval.max(sweep_duration).clamp(MIN_SWEEP_INTERVAL, MAX_SWEEP_INTERVAL));
            let sweep_started_at = Instant::now();

            for pod in exiting.extract_if(.., |pod| pod.sweep_processes() == 0) {
                let _ = commands.send(WorkerCommand::VictimStopped(pod.uid.clone()));
                stopped.push(StoppedPod::new(pod));
            }
            exiting.iter().for_each(|pod| pod.cgroup.thaw());
            if queue.is_empty() {
                stopped.retain_mut(StoppedPod::kill_restarted_processes);
            }
            sweep_duration = sweep_started_at.elapsed();
            while let Ok(pod) = queue.try_recv() {
                exiting.push(pod.raise_cpu_weight());
                last_kill_at = Instant::now();
            }
        }
    }
}

impl KilledPod {
    /// Returns the number of processes that were left. One may have started after the kill was prepared.
    fn sweep_processes(&mut self) -> usize {
        self.killed = self.cgroup.kill_processes(&self.sandbox_ids);
        let process_count = self.killed.process_count;
        self.release_memory();
        process_count
    }

    fn release_memory(&mut self) {
        let killed = std::mem::take(&mut self.killed);
        if self.is_for_memory {
            killed.release_memory();
        }
    }

    fn raise_cpu_weight(self) -> Self {
        // The CPU controller need not be enabled.
        let _ = self.cgroup.raise_cpu_weight();
        self
    }
}

impl StoppedPod {
    fn new(pod: KilledPod) -> Self {
        Self { pids: PidsReader::open(pod.cgroup.cgroup()).ok(), pod, swept_at: Instant::now() }
    }

    /// Sweeps the cgroup if its task count suggests a restart, and otherwise periodically. Returns whether it exists.
    fn kill_restarted_processes(&mut self) -> bool {
        let task_count = self.pids.as_ref().and_then(|pids| pids.read_task_count().ok());
        if task_count <= Some(SANDBOX_TASK_COUNT) && self.swept_at.elapsed() < MAX_SWEEP_INTERVAL {
            return true;
        }
        self.swept_at = Instant::now();
        let KilledPod { cgroup, sandbox_ids, .. } = &self.pod;
        if !cgroup.are_forks_blocked() {
            // The first failure to set the limit has been logged.
            let _ = cgroup.block_forks();
        }
        cgroup.kill_processes(sandbox_ids);
        cgroup.cgroup().exists()
    }
}
