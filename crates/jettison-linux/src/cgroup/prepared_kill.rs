//! Opening the files for a pod's kill in advance. Opening them takes ten times as long as using them.

use std::fs::File;
use std::io::Write;

use super::{Controller, PodCgroup};
use crate::process::kill::{MAX_RETAINED_PIDFDS, PinnedProcesses};
use crate::{KernelFile, KillSweep, parse_pids};

/// Creating or dropping it does not affect the pod.
#[derive(Debug)]
pub struct PreparedKill {
    pids_max: File,
    /// `cgroup.procs` of each cgroup that had a process. None has been read, since cgroup v1 caches an open file's list.
    process_lists: Vec<KernelFile>,
    processes: PinnedProcesses,
}

impl PodCgroup {
    /// `None` for a pod with more than 64 processes, or if a file cannot be opened.
    pub fn prepare_kill(&self, sandbox_ids: &[String]) -> Option<PreparedKill> {
        let (mut pids, mut process_lists) = (Vec::new(), Vec::new());
        for cgroup in self.list_workload_cgroups(sandbox_ids) {
            let own_pids = cgroup.list_own_processes();
            if !own_pids.is_empty() {
                process_lists.push(cgroup.open(Controller::Memory, "cgroup.procs").ok()?);
            }
            pids.extend(own_pids);
            if pids.len() > MAX_RETAINED_PIDFDS {
                return None;
            }
        }
        let pids_max = File::options().write(true).open(self.cgroup().locate_file(Controller::Pids, "pids.max"));
        Some(PreparedKill { pids_max: pids_max.ok()?, process_lists, processes: PinnedProcesses::open(&pids) })
    }
}

impl PreparedKill {
    /// Blocks forks, and sends SIGKILL to each pinned process that is still in the pod. It misses processes that have
    /// started since, so [`PodCgroup::kill_processes`] must follow.
    /// `None` if it has killed no process, in which case forks may not be blocked either.
    pub fn execute(mut self) -> Option<KillSweep> {
        self.pids_max.write_all(b"0").ok()?;
        let read_pids = |file: &KernelFile| file.read(|text| Some(parse_pids(text).collect::<Vec<_>>()));
        let pidfds = self.processes.kill_confirmed(self.process_lists.iter().flat_map(read_pids).flatten().collect());
        (!pidfds.is_empty()).then(|| KillSweep { process_count: pidfds.len(), pidfds })
    }
}
