//! A harness for tests and benchmarks on a real kubelet. `docs/lab.md` describes the lab itself.
//!
//! Every function panics on failure, as a test would.
//!
//! | To | Use |
//! |---|---|
//! | Start a cluster | [`Config`], [`Lab::start`] |
//! | Run a workload | [`Pod`], [`Lab::start_pods`], [`Lab::start_load_pods`] |
//! | Run the agent and read its log events | [`Lab::start_agent`], [`Lab::install_chart`], [`Agent`] |
//! | Inject a fault | [`ApiFaultProxy`], [`Lab::suspend_runtime`], [`Lab::kill_kubelet`] |
//! | Measure an outcome, whichever evictor runs | [`DamageMonitor`], [`Node::track_minimum`] |
//! | Register a test | [`Test`], [`Fixture`], [`run_tests`] |
//!
//! ```no_run
//! use jettison_lab::{Config, Lab, Pod, Test, run_tests};
//!
//! fn evicts_leaking_pod() {
//!     let lab = Lab::start(Config::default());
//!     let _agent = lab.start_agent("--eviction-hard=memory.available<200Mi");
//!     lab.create_object(Pod::load("leak", "memory 1Gi --rate 100Mi"));
//!     lab.wait_until_evicted("leak");
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     run_tests([Test::isolated(evicts_leaking_pod)])
//! }
//! ```

mod agent;
mod api_proxy;
mod chart;
mod cluster;
mod command;
mod config;
mod damage;
mod eviction;
mod fault;
mod file_tree;
mod kernel_files;
mod median;
mod monitoring;
mod node;
mod object;
mod page_cache;
mod paths;
mod pod;
mod pods;
mod precondition;
mod process;
mod runner;
mod signal_reader;
mod spike;
mod wait;

pub use agent::{Agent, parse_events};
pub use api_proxy::{ApiFaultProxy, ApiState};
pub use chart::AgentPod;
pub use cluster::Lab;
pub use command::capture_stdout;
pub use config::{Config, DEFAULT_DISK_THRESHOLDS};
pub use damage::{Damage, DamageMonitor};
pub use fault::{FreezeGuard, SuspendGuard};
pub use file_tree::create_file_tree;
pub use kernel_files::parse_field;
pub use median::median;
pub use monitoring::Prometheus;
pub use node::Node;
pub use object::{Object, build_list};
pub use page_cache::drop_file_from_page_cache;
pub use paths::{jettison_binary, lab_directory, repository_root};
pub use pod::Pod;
pub use precondition::Precondition;
pub use process::Process;
pub use runner::{Fixture, Test, run_tests};
pub use serde_json::{Value, json};
pub use signal_reader::{MinimumTracker, Resource, SignalReader};
pub use wait::{is_in_vm, poll_with_timeout, wait_for, wait_until};

pub const BACKOFF_TAINT_KEY: &str = "status-taint.cluster-autoscaler.kubernetes.io/jettison-eviction-backoff";
pub const MIB: i64 = 1 << 20;
