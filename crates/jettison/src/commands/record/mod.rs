//! `jettison record`: saves a node's stats for `jettison simulate`.

mod pod_tracker;
mod sampler;

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use jettison_agent::signals::{SHUTDOWN_SIGNALS, SignalListener};
use jettison_kube::client::NodeApi;
use jettison_kube::objects::NodeObject;
use jettison_kube::parse_duration;
use jettison_policy::Resource;
use jettison_replay::{Recorder, RecordingHeader};
use jiff::Timestamp;
use tokio::time::MissedTickBehavior;

use self::pod_tracker::PodTracker;
use self::sampler::Sampler;
use crate::args::cluster::ClusterFlags;
use crate::args::settings::FeatureGatesFlag;
use crate::output::failure::Failure;
use crate::output::print_status;

const MIN_SAMPLE_INTERVAL: Duration = Duration::from_millis(100);

/// Record a node's signals and pod stats for `jettison simulate`
///
/// This is read-only: it needs list on nodes, list and watch on pods, and get on nodes/proxy. It runs until --duration
/// has elapsed or it is interrupted. The file can be replayed at any time, even while it is being written.
#[derive(clap::Args)]
pub struct Args {
    /// The output file, which must not exist, or - for standard output
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The node to record [default: the cluster's only node]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The interval between samples
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_interval)]
    interval: Duration,
    /// How long to record, such as 24h [default: until interrupted]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Overwrite FILE if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    gates: FeatureGatesFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).map_err(|error| error.to_string())?;
    if interval < MIN_SAMPLE_INTERVAL {
        return Err(format!("must be at least {MIN_SAMPLE_INTERVAL:?}"));
    }
    Ok(interval)
}

pub fn run(args: Args) -> Result<(), Failure> {
    args.validate_output()?;
    let reader = args.cluster.open_reader()?;
    let nodes = reader.list_nodes(args.node.as_deref())?;
    let [node] = nodes.as_slice() else {
        return Err(Failure::input(format!("choose one of the {} nodes with --node", nodes.len())));
    };
    let api = reader.node_api(node);
    reader.runtime.block_on(async {
        let header = fetch_header(&api, node).await?;
        record_node(&args, &api, node, header).await
    })
}

/// Fails if the kubelet's stats are unavailable, so that no empty recording is created. The configuration is optional.
async fn fetch_header(api: &NodeApi, node: &NodeObject) -> Result<RecordingHeader, Failure> {
    let summary = api.get_summary().await.map_err(|error| {
        Failure::environment(format_args!("failed to read the stats of node {}: {error}", node.name()))
    })?;
    let config = api.get_kubelet_config().await.inspect_err(|error| {
        print_status(&format!("warning: recording without the kubelet's configuration: {error}"));
    });
    Ok(RecordingHeader {
        node_name: node.name().to_owned(),
        layout: summary.infer_fs_layout(),
        kubelet_config: config.ok().map(|mut config| {
            config.set_kubelet_version(node.kubelet_version(), jettison_policy::Policy::Kubelet);
            config.to_configz()
        }),
        ..RecordingHeader::default()
    })
}

/// Takes a sample at every `--interval`, after every eviction, and once more before returning.
async fn record_node(
    args: &Args,
    api: &NodeApi,
    node: &NodeObject,
    mut header: RecordingHeader,
) -> Result<(), Failure> {
    let mut tracker = PodTracker::default();
    let mut pod_events = pin!(api.watch_pods());
    while !tracker.has_synced() {
        let event = pod_events.next().await.ok_or_else(|| Failure::environment("the pod watch ended unexpectedly"))?;
        tracker.apply_event(event.map_err(|error| Failure::environment(format_args!("failed to list pods: {error}")))?);
    }
    let mut shutdown_signals = SignalListener::install(SHUTDOWN_SIGNALS).map_err(Failure::environment)?;

    header.started_unix_millis = Timestamp::now().as_millisecond();
    let recorder = Recorder::start(args.create_output()?, &header).map_err(|error| args.build_write_error(error))?;
    let mut sampler = Sampler::new(api, node, args.gates.feature_gates, recorder);
    print_status(&format!("Recording {} every {:?}. Interrupt to stop.", node.name(), args.interval));

    let mut sample_timer = tokio::time::interval(args.interval);
    sample_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut deadline = pin!(tokio::time::sleep(args.duration.unwrap_or(Duration::MAX)));
    let mut is_last_sample = false;
    while !is_last_sample {
        is_last_sample = tokio::select! {
            Some(event) = pod_events.next() => {
                // The watch restarts itself after an error.
                if let Ok(event) = event {
                    tracker.apply_event(event);
                }
                // Sample immediately after an eviction, while the kubelet still caches the reading that caused it.
                if !tracker.has_evicted_pods() {
                    continue;
                }
                false
            }
            _ = sample_timer.tick() => false,
            () = &mut deadline => true,
            _ = shutdown_signals.recv() => true,
        };
        match sampler.record_sample(&mut tracker).await {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            Err(error) => return Err(args.build_write_error(error)),
        }
    }

    let size = Resource::Disk.format_amount(sampler.bytes_written());
    print_status(&format!("Recorded {} samples in {size}B.", sampler.sample_count()));
    if sampler.sample_count() == 0 {
        return Err(Failure::environment("no samples were recorded: every stats request to the kubelet failed"));
    }
    Ok(())
}

impl Args {
    fn writes_to_stdout(&self) -> bool {
        self.file == *"-"
    }

    /// Checks `file` before connecting to the cluster. The file itself is created only when recording starts.
    fn validate_output(&self) -> Result<(), Failure> {
        if self.writes_to_stdout() {
            if io::stdout().is_terminal() {
                return Err(Failure::input("a recording is binary; pass a file name, or redirect standard output"));
            }
        } else if self.file.exists() && !self.force {
            return Err(self.build_file_error("exists; choose another name, or overwrite it with --force"));
        }
        Ok(())
    }

    fn create_output(&self) -> Result<Box<dyn Write>, Failure> {
        if self.writes_to_stdout() {
            return Ok(Box::new(io::stdout()));
        }
        let file = if self.force { File::create(&self.file) } else { File::create_new(&self.file) };
        Ok(Box::new(file.map_err(|error| self.build_file_error(error))?))
    }

    fn build_file_error(&self, message: impl Display) -> Failure {
        Failure::input(format_args!("{}: {message}", self.file.display()))
    }

    fn build_write_error(&self, error: io::Error) -> Failure {
        Failure::environment(format_args!("failed to write {}: {error}", self.file.display()))
    }
}
