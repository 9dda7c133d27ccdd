//! Building the worker's components, and starting its thread.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use super::background_sync::SyncedState;
use super::bootstrap::ApiBootstrap;
use super::host::Host;
use super::recorder::RunningRecorder;
use crate::eviction::{CommandExecutor, EvictionDriver};
use crate::journal::cleanup::JournalCleanup;
use crate::journal::writer::run_journal_writer;
use crate::mailbox::Mailbox;
use crate::messages::{NodeEvent, WorkerCommand};
use crate::reclaim::PageCacheReclaimer;
use crate::reload::NodeAnnotation;
use crate::sync::{EventRecorder, PressurePublisher, SchedulingBackoff};
use crate::telemetry::Monitor;
use crate::worker::{Worker, run_dry_run_worker};

/// Limits the wait for blocking tasks at exit, such as a write to a hung disk.
const EXECUTOR_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Spawns the tasks that write to the API server and the journal. They first run on the worker thread.
pub fn build_worker(
    bootstrap: &ApiBootstrap,
    host: &Host,
    synced_state: SyncedState,
    transition_period: Duration,
    node_events: &Mailbox<NodeEvent>,
    monitor: &Arc<Monitor>,
) -> Worker {
    let _context = bootstrap.executor.enter();
    let SyncedState { pod_store, disk_reclaimer } = synced_state;
    let previous_journal = bootstrap.previous_journal.as_ref();
    let previous_expiries = previous_journal.map(|journal| journal.pressure_expiries).unwrap_or_default();
    let pressure_publisher = PressurePublisher::spawn(
        bootstrap.api.clone(),
        bootstrap.owner.clone(),
        monitor.clone(),
        transition_period,
        previous_expiries,
    );
    let command_executor = CommandExecutor {
        api: bootstrap.api.clone(),
        container_remover: host.create_container_remover(),
        cgroups: host.pods_cgroup.clone(),
        pods: pod_store.subscribe(),
        request_limits: Default::default(),
    };
    let driver = EvictionDriver::new(
        command_executor,
        node_events.clone(),
        monitor.clone(),
        pressure_publisher.subscribe_to_update_pending(),
        previous_journal.map(|journal| journal.evictions.clone()).unwrap_or_default(),
    );
    tokio::spawn(run_journal_writer(
        bootstrap.journal_template.subscribe(),
        bootstrap.state_directory.clone(),
        pod_store.subscribe_to_active_pods(),
        driver.subscribe_to_pending_evictions(),
        pressure_publisher.subscribe_to_expiries(),
    ));
    let filesystems = host.filesystems.as_ref().map(|filesystems| filesystems.subscribe());
    Worker {
        evictions: driver.spawn(),
        scheduling_backoff: SchedulingBackoff::new(
            bootstrap.api.clone(),
            pod_store.subscribe(),
            pressure_publisher.clone(),
        ),
        pressure_publisher,
        event_recorder: EventRecorder::new(bootstrap.api.clone(), host.pods_cgroup.clone(), filesystems),
        page_cache_reclaimer: PageCacheReclaimer::new(
            host.root_cgroup.clone(),
            host.pods_cgroup.clone(),
            monitor.clone(),
            node_events.clone(),
        ),
        disk_reclaimer,
        node_events: node_events.clone(),
    }
}

/// Moves the executor, with all its tasks, to a new thread that ends after [`WorkerCommand::Shutdown`]. `worker` is `None`
/// in a dry run.
pub fn spawn_worker_thread(
    bootstrap: ApiBootstrap,
    worker: Option<Worker>,
    node_annotation: Option<NodeAnnotation>,
    commands: UnboundedReceiver<WorkerCommand>,
    recorder: RunningRecorder,
) -> io::Result<JoinHandle<()>> {
    let journal_cleanup = bootstrap.owner.clone().filter(|_| worker.is_some()).map(|owner| JournalCleanup {
        api: bootstrap.api.clone(),
        owner,
        state_directory: bootstrap.state_directory.clone(),
    });
    let executor = bootstrap.into_executor();
    thread::Builder::new().name("control".into()).spawn(move || {
        match worker {
            Some(worker) => executor.block_on(worker.run(commands)),
            None => executor.block_on(run_dry_run_worker(commands)),
        }
        if let Some(annotation) = node_annotation {
            executor.block_on(annotation.remove());
        }
        executor.block_on(recorder.shut_down());
        let journal_cleanup = journal_cleanup.filter(|cleanup| !executor.block_on(cleanup.may_have_successor()));
        executor.shutdown_timeout(EXECUTOR_SHUTDOWN_TIMEOUT);
        if let Some(cleanup) = journal_cleanup {
            cleanup.remove_journal();
        }
    })
}
