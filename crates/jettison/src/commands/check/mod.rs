//! `jettison check`: shows the effective eviction settings and their origins, and lints them.

mod agent_text;
mod inventory;
mod json;
mod text;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jettison_analysis::check::{
    CheckReport, CheckTarget, CheckedConfig, FindingCode, GeneratedFile, NodeChecker, NodeInfo, UnreadableNode,
    generate_file,
};
use jettison_kube::parallel::map_in_parallel;
use jettison_kube::{AgentConfig, InputError, LoadedKubeletConfig};
use jettison_policy::Policy;

use self::inventory::{Inventory, InventoryNode, NodeFlags};
use self::json::CheckOutput;
use crate::args::settings::{EvictionFlags, FeatureGatesFlag, PolicyFlag, SPLIT_THRESHOLDS_MESSAGE};
use crate::args::source::SourceFlags;
use crate::output::failure::Failure;
use crate::output::{OutputFlag, print_status, print_text};

/// Show the effective eviction settings and their origins, and report misconfigurations
///
/// Without files or eviction flags, it queries the agent and the kubelet of every node, or of --node. This command is
/// read-only.
///
/// Exit status: 0 on success, 1 if there are findings with --strict, 2 for invalid input or settings that a kubelet
/// would reject, 3 if a node cannot be read.
#[derive(clap::Args)]
pub struct Args {
    /// Kubelet configurations, drop-in directories, /configz output, env files, units, user data, other tools'
    /// files, or an agent config or the chart's values; - for standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with status 1 if there are findings
    #[arg(long)]
    strict: bool,
    /// Print one of the two configuration files that move eviction from the kubelet to jettison
    #[arg(long, value_name = "WHAT", conflicts_with_all = ["strict", "output", "agent_config"])]
    print: Option<PrintTarget>,
    #[command(flatten)]
    policy: PolicyFlag,
    #[command(flatten)]
    gates: FeatureGatesFlag,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    node_flags: NodeFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    eviction: EvictionFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PrintTarget {
    /// Lowers the kubelet's thresholds to a backstop; for its --config-dir
    KubeletDropIn,
    /// The current thresholds; for `jettison run --kubelet-config`
    JettisonSettings,
}

impl From<PrintTarget> for GeneratedFile {
    fn from(target: PrintTarget) -> Self {
        match target {
            PrintTarget::KubeletDropIn => Self::KubeletDropIn,
            PrintTarget::JettisonSettings => Self::JettisonSettings,
        }
    }
}

pub fn run(mut args: Args) -> Result<(), Failure> {
    let paths = args.files.iter().chain(&args.node_flags.stats).chain(&args.eviction.agent_config);
    args.source.check_stdin(&paths.map(PathBuf::as_path).collect::<Vec<&Path>>())?;
    args.move_agent_config_from_files()?;
    let agent_config = args.eviction.load_agent_config()?;
    let file_configs = args.load_file_configs()?;
    // Without files, each node is checked once, with its own configuration.
    let selections: Vec<_> = if file_configs.is_empty() { vec![None] } else { file_configs.iter().map(Some).collect() };
    let mut notes = Vec::new();
    for config in selections.iter().map(|selection| selection.map(|loaded| &loaded.config)) {
        args.eviction.validate_with_base(config)?;
        if let Some(config) = config {
            notes.extend_from_slice(config.notes());
            notes.extend(config.validate_reservations()?);
        }
    }
    let mut seen_notes = HashSet::new();
    notes.retain(|note| seen_notes.insert(note.clone()));

    let Inventory { nodes, unreadable_nodes, pods, notes: inventory_notes } = args.load_inventory(&file_configs)?;
    notes.extend(inventory_notes);
    let mut checks = Vec::new();
    for file_config in selections {
        checks.extend(args.prepare_checks(file_config, agent_config.as_ref(), &nodes)?);
    }
    let node_reports = map_in_parallel(&checks, |(checker, node)| checker.check_node(node));
    let report = CheckReport::new(node_reports, &unreadable_nodes, &pods, args.gates.feature_gates, notes);

    match args.print {
        // A generated file must be right for every node, so it is printed only if all were read.
        Some(target) if unreadable_nodes.is_empty() => {
            print_text(&generate_file(target.into(), &report.nodes).map_err(Failure::input)?)?;
            let mut findings = report.nodes.iter().flat_map(|node| &node.findings);
            if let Some(finding) = findings.find(|finding| finding.code == FindingCode::SmallForMachine) {
                print_status(&format!("warning: {} {}", finding.message, finding.fix));
            }
        }
        None if !report.nodes.is_empty() => {
            args.output.output.print(|| text::render_report(&report), || CheckOutput::new(&report))?;
        }
        _ => {}
    }
    ensure_all_readable(&unreadable_nodes)?;
    if args.strict && report.finding_count() > 0 { Err(Failure::NegativeResult) } else { Ok(()) }
}

impl Args {
    /// Treats a positional file that is an agent config as `--agent-config`.
    fn move_agent_config_from_files(&mut self) -> Result<(), InputError> {
        for path in self.files.extract_if(.., |path| AgentConfig::is_agent_config_file(path)) {
            let location = path.display().to_string();
            if self.print.is_some() {
                return Err(InputError::new(location, "is an agent config, but --print needs a kubelet's settings"));
            }
            if self.eviction.agent_config.replace(path).is_some() {
                return Err(InputError::new(
                    location,
                    "is a second agent config; pass one, or the chart's merged values",
                ));
            }
        }
        Ok(())
    }

    /// Pairs each of `nodes` with the checker for each of its targets. Nodes with the same settings share a checker.
    fn prepare_checks<'a>(
        &self,
        file_config: Option<&LoadedKubeletConfig>,
        agent_config: Option<&AgentConfig>,
        nodes: &'a [InventoryNode],
    ) -> Result<Vec<(Arc<NodeChecker>, &'a NodeInfo)>, InputError> {
        let (flags, policy) = (self.eviction.to_flag_values(), self.policy.policy);
        let mut checkers = BTreeMap::new();
        let mut checks = Vec::new();
        for (index, InventoryNode { info, running_config }) in nodes.iter().enumerate() {
            let kubelet_version = self.policy.version.kubelet_version.or(info.kubelet_version);
            let own_settings_index = (running_config.is_some() || info.agent.is_some()).then_some(index);
            for target in self.list_targets(agent_config, file_config.is_some(), info) {
                let key = (own_settings_index, kubelet_version, info.is_windows, target.pool_name());
                let checker = match checkers.entry(key) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        let mut kubelet = CheckedConfig::select(file_config, running_config.as_ref(), info)?;
                        kubelet.config.set_kubelet_version(kubelet_version, policy);
                        entry.insert(Arc::new(NodeChecker::new(target, kubelet, &flags, info, policy)?))
                    }
                };
                checks.push((Arc::clone(checker), info));
            }
        }
        Ok(checks)
    }

    /// Selects the settings to report for `node`. Without its labels, each pool of `agent_config` is reported.
    fn list_targets<'a>(
        &self,
        agent_config: Option<&'a AgentConfig>,
        has_files: bool,
        node: &NodeInfo,
    ) -> Vec<CheckTarget<'a>> {
        match (agent_config, &node.labels) {
            (Some(config), Some(labels)) => vec![CheckTarget::AgentConfig(config.select(labels))],
            (Some(config), None) => config.list_variants().into_iter().map(CheckTarget::AgentConfig).collect(),
            _ if has_files || self.print.is_some() || self.policy.policy != Policy::Jettison => {
                vec![CheckTarget::Kubelet]
            }
            _ => vec![CheckTarget::RunningAgent],
        }
    }

    /// Loads `--kubelet-config`, `--kubelet-config-dir` and the positional files: one result for each distinct pool.
    fn load_file_configs(&self) -> Result<Vec<LoadedKubeletConfig>, InputError> {
        if let Some(path) = self.files.iter().find(|path| path.to_string_lossy().contains('<') && !path.exists()) {
            return Err(InputError::new(path.to_string_lossy().escape_debug(), SPLIT_THRESHOLDS_MESSAGE));
        }
        let configs = self.eviction.load_paths(&self.files, |paths| paths.load_all())?.unwrap_or_default();
        if self.eviction.has_config_files() {
            return Ok(configs);
        }
        // Positional files are a kubelet's, whereas `--kubelet-config` gives settings to jettison.
        Ok(configs
            .into_iter()
            .map(|loaded| LoadedKubeletConfig { config: loaded.config.into_inherited(), ..loaded })
            .collect())
    }

    /// Queries the cluster, unless the nodes are given as files, or settings are given without `--node`.
    fn load_inventory(&self, file_configs: &[LoadedKubeletConfig]) -> Result<Inventory, Failure> {
        let has_node_files = self.node_flags.stats.is_some() || self.source.is_offline();
        let has_settings = !file_configs.is_empty()
            || self.eviction.agent_config.is_some()
            || !self.eviction.to_flag_values().is_empty();
        let is_offline = has_node_files || (has_settings && self.source.node.is_none());
        if !is_offline {
            return Inventory::fetch(&self.node_flags, &self.source, file_configs);
        }
        let mut inventory = Inventory::read_files(&self.node_flags, &self.source)?;
        if (has_node_files || self.eviction.agent_config.is_some()) && file_configs.is_empty() {
            inventory.notes.push("No kubelet settings were given as files, so its defaults are assumed.".to_owned());
        }
        Ok(inventory)
    }
}

fn ensure_all_readable(unreadable_nodes: &[UnreadableNode]) -> Result<(), Failure> {
    match unreadable_nodes {
        [] => Ok(()),
        [node] => Err(Failure::environment(node)),
        [first, others @ ..] => Err(Failure::environment(format!("{first} {} more cannot be read.", others.len()))),
    }
}
