//! The findings of `check`, and how it reports thresholds.

use serde_json::json;

use crate::TYPE_META;
use crate::support::fixtures::{build_node, build_summary};
use crate::support::{TestDirectory, format_fields, read_example};

const MERGE_DEFAULTS: &str = "mergeDefaultEvictionSettings: true\n";
/// Replaces the placeholder `SOFT` in a test case.
const SOFT_PREFIX: &str =
    "evictionSoftGracePeriod: {memory.available: 1m}\nevictionMaxPodGracePeriod: 30\nevictionSoft: ";

#[test]
fn each_misconfiguration_yields_exactly_one_finding_with_a_fix() {
    let with_stats = "--stats stats";
    for (fields, flags, expected_code, expected_fix) in [
        ("", with_stats, "", ""),
        ("evictionHard: {memory.available: 1Gi}", with_stats, "", ""),
        ("evictionHard: {memory.available: 0%}", "", "no-memory-threshold", "memory.available<100Mi"),
        ("evictionHard: {memory.available: 500m}", "", "milli-suffix", "500Mi"),
        ("evictionHard: {memory.available: 1000m}", "", "milli-suffix", "1000Mi"),
        ("kubeReserved: {memory: 200m, cpu: 200m}", "", "milli-suffix", "200Mi"),
        ("evictionMinimumReclaim: {nodefs.available: 500m}", "", "milli-suffix", "500Mi"),
        ("evictionHard: {memory.available: '10'}", "", "tiny-threshold", "10Mi or 10%"),
        ("evictionHard: {nodefs.inodesFree: 500Mi}", "", "count-as-size", "percentage"),
        ("evictionHard: {memory.available: 4Gi}", "", "", ""),
        ("evictionHard: {memory.available: 4Gi}", with_stats, "beyond-capacity", "Lower"),
        ("evictionHard: {memory.available: 4Gi}", "--node-file node", "beyond-capacity", "Lower"),
        ("evictionHard: {memory.available: 100.0%}", "", "beyond-capacity", "0%"),
        ("evictionMinimumReclaim: {memory.available: 99%}", with_stats, "beyond-capacity", "evictionMinimumReclaim"),
        ("kubeReserved: {memory: 3Gi}\nsystemReserved: {memory: 900Mi}", with_stats, "", ""),
        ("kubeReserved: {memory: 3Gi}\nsystemReserved: {memory: 924Mi}", with_stats, "beyond-capacity", "Reserve less"),
        ("kubeReserved: {memory: 5Gi}", "--node-file node", "beyond-capacity", "Reserve less"),
        ("evictionHard:\nmemory.available: 1Gi", "", "misplaced-signal", "Indent it under evictionHard"),
        ("SOFT{memory.available: 101Mi}", "", "", ""),
        ("SOFT{memory.available: 100Mi}", "", "soft-below-hard", "Raise"),
        ("SOFT{memory.available: 500Mi}\nevictionHard: {memory.available: 5%}", "", "soft-below-hard", "same unit"),
        ("SOFT{memory.available: 500Mi}\nevictionHard: {memory.available: 5%}", with_stats, "", ""),
        ("SOFT{memory.available: 1Gi}", "--eviction-max-pod-grace-period=-1", "no-pod-grace", "such as 30"),
        ("SOFT{}", "", "no-effect", "Add a soft threshold"),
        ("evictionHard: {containerfs.available: 5%}", "", "no-effect", "Remove"),
        ("evictionHard: {nodefs.available: 20%}", "", "late-image-gc", "imageGCHighThresholdPercent: 75"),
        ("evictionHard: {nodefs.available: 20%}", "--fs-layout dedicated", "", ""),
        ("imageGCHighThresholdPercent: 85", "", "late-image-gc", "imageGCHighThresholdPercent: 80"),
        ("imageGCHighThresholdPercent: 84", "", "", ""),
        ("imageGCHighThresholdPercent: 70", "", "image-gc-range", "below"),
        ("kernelMemcgNotification: true", "", "memcg-notification", "Remove"),
        ("kernelMemcgNotification: true", "--cgroup-version 1", "", ""),
        ("evictionhard: {memory.available: 1Gi}", "", "misspelt-field", "evictionHard"),
        ("", "--pods pods", "critical-annotation", "priorityClassName"),
    ] {
        let annotations = json!({"scheduler.alpha.kubernetes.io/critical-pod": ""});
        let pod = json!({"kind": "Pod", "metadata": {"name": "old", "annotations": annotations}});
        let directory = TestDirectory::new()
            .with_file("config", format!("{TYPE_META}{MERGE_DEFAULTS}{}\n", fields.replace("SOFT", SOFT_PREFIX)))
            .with_file("stats", build_summary("a", 1024, &[]).to_string())
            .with_file("node", build_node("a").to_string())
            .with_file("pods", pod.to_string());
        let output = directory.run(&format!("check config {flags} --strict -o json"));
        let report: serde_json::Value = output.stdout.parse().unwrap_or_else(|_| panic!("{fields}: {}", output.stderr));
        assert_eq!(format_fields(&report["findings"], &["code"]), expected_code, "{fields} {flags}");
        assert!(format_fields(&report["findings"], &["fix"]).contains(expected_fix), "{report:#}");
        assert_eq!(output.status, i32::from(!expected_code.is_empty()));
    }
}

#[test]
fn warns_of_memory_threshold_that_is_small_for_machine() {
    for (memory, cpu_count, threshold, expected_fix) in [
        ("64Gi", 64, "100Mi", ""),
        ("512Gi", 64, "100Mi", "Raise it to at least 525Mi."),
        ("64Gi", 384, "100Mi", "Raise it to at least 384Mi."),
        ("512Gi", 384, "1%", ""),
        ("1024Gi", 128, "0.1%", ""),
    ] {
        let mut node = build_node("a");
        node["status"]["capacity"] = json!({"memory": memory, "cpu": cpu_count.to_string(), "pods": "110"});
        let directory = TestDirectory::new()
            .with_file("config", format!("{TYPE_META}{MERGE_DEFAULTS}evictionHard: {{memory.available: {threshold}}}"))
            .with_file("node", node.to_string());
        let report = directory.run_json("check config --node-file node");
        assert_eq!(format_fields(&report["findings"], &["fix"]), expected_fix, "{memory}, {cpu_count} CPUs");
        let stderr = directory.run("check config --node-file node --print kubelet-drop-in").stderr;
        assert!(stderr.contains(expected_fix) && stderr.is_empty() == expected_fix.is_empty(), "{stderr}");
    }
}

#[test]
fn reports_dropped_defaults_and_thresholds_overridden_by_flag() {
    let directory =
        TestDirectory::new().with_file("config", format!("{TYPE_META}evictionHard: {{memory.available: 1Gi}}"));
    let report = directory.run_json("check config --eviction-hard=nodefs.available<5%,imagefs.available<0%");
    assert_eq!(format_fields(&report["findings"], &["code"]), "dropped-defaults, no-memory-threshold, lost-to-flag");
    assert_eq!(
        report["findings"][0]["message"],
        "Setting hard thresholds (from --eviction-hard) dropped the defaults imagefs.inodesFree<5%, \
         memory.available<100Mi, nodefs.inodesFree<5%."
    );
}

#[test]
fn resolves_thresholds_against_capacities_in_stats() {
    let directory = TestDirectory::new().with_file("stats", build_summary("a", 1024, &[]).to_string());
    let report = directory.run_json("check --stats stats --eviction-hard=memory.available<25%");
    assert_eq!(
        format_fields(&report["thresholds"], &["amount", "capacity", "node"]),
        "1073741824 4294967296 a, null null a"
    );
}

#[test]
fn rejects_stats_of_another_node() {
    let directory = TestDirectory::new()
        .with_file("stats", build_summary("a", 1024, &[]).to_string())
        .with_file("b", build_node("b").to_string());
    directory.run("check --stats stats --node-file b").assert_failure(2, "the stats of node \"a\", not of \"b\"");
    directory.run("check --stats stats --node b").assert_failure(2, "the stats of node \"a\"");
}

fn create_example_directory() -> TestDirectory {
    TestDirectory::new()
        .with_file("config", read_example("check/config.yaml"))
        .with_file("env", read_example("check/kubelet.env"))
}

#[test]
fn example_output_fits_80_columns() {
    let text = create_example_directory().run("check config env").expect_stdout();
    assert!(text.lines().all(|line| line.len() <= 80) && text.ends_with("3 findings.\n"), "{text}");
}

#[test]
fn strict_exits_with_1_if_there_are_findings() {
    assert_eq!(create_example_directory().run("check config env --strict").status, 1);
}

#[test]
fn print_fails_if_a_finding_is_an_error() {
    create_example_directory().run("check config env --print kubelet-drop-in").assert_failure(2, "Write 500Mi");
}

#[test]
fn formats_fractional_binary_quantities_readably() {
    let directory = TestDirectory::new();
    for (input, expected, expected_half) in
        [("0.2Gi", "0.2Gi", "0.1Gi"), ("1.10Mi", "1.1Mi", "0.55Mi"), ("1.5Gi", "1536Mi", "768Mi")]
    {
        let arguments = format!("check --eviction-hard=memory.available<{input}");
        assert_eq!(directory.run_json(&arguments)["thresholds"][0]["value"], expected);
        for (flags, expected_substring) in
            [("", expected), ("--print jettison-settings", expected), ("--print kubelet-drop-in", expected_half)]
        {
            let text = directory.run(&format!("{arguments} {flags}")).expect_stdout();
            assert!(text.contains(expected_substring), "{text}");
        }
    }
}

#[test]
fn shows_both_levels_only_of_inherited_hard_thresholds() {
    let directory =
        TestDirectory::new().with_file("config", format!("{TYPE_META}evictionHard: {{nodefs.available: 10%}}"));
    assert!(directory.run("check config").expect_stdout().contains("nodefs.available<5%"));
    for (arguments, expected) in [
        ("config", "10% 5%"),
        ("config --policy kubelet", "10% null"),
        ("--kubelet-config config", "10% null"),
        ("config --eviction-hard=nodefs.available<8%", "8% null"),
    ] {
        let report = directory.run_json(&format!("check {arguments}"));
        assert_eq!(format_fields(&report["thresholds"], &["value", "immediateValue"]), expected);
    }
}

#[test]
fn windows_node_has_its_own_defaults_and_no_inode_or_pid_signals() {
    let mut node = build_node("a");
    node["metadata"]["labels"] = json!({"kubernetes.io/os": "windows"});
    let directory = TestDirectory::new().with_file("node", node.to_string());
    let report = directory.run_json("check --node-file node --strict");
    assert_eq!(report["thresholds"][0]["value"], "500Mi");
    assert_eq!(report["nodes"][0]["unguarded"], json!([]));
    assert!(report["nodes"][0]["notes"].to_string().contains("runs Windows"));
    directory.run("check --node-file node --print kubelet-drop-in").assert_failure(2, "does not run on Windows");
}

#[test]
fn filesystem_without_inode_capacity_is_noted_and_not_checked() {
    let mut summary = build_summary("a", 1024, &[]);
    summary["node"]["fs"] = json!({"availableBytes": 1 << 20, "capacityBytes": 1 << 30, "inodesFree": 0, "inodes": 0});
    let report = TestDirectory::new().with_file("stats", summary.to_string()).run_json("check --stats stats --strict");
    assert!(report["nodes"][0]["notes"].to_string().contains("no capacity for nodefs.inodesFree"));
}

#[test]
fn accepts_yaml_booleans_and_notes_repeated_keys() {
    let report = crate::check_text(
        "mergeDefaultEvictionSettings: yes\nevictionHard: {memory.available: 1Gi, memory.available: 2Gi}",
    );
    assert!(crate::format_hard_thresholds(&report).starts_with("memory.available<2Gi,nodefs.available<10%"));
    assert!(report["notes"].to_string().contains("is repeated"));
}

#[test]
fn notes_repeated_keys_in_the_node_file() {
    let directory = TestDirectory::new()
        .with_file("node", "kind: Node\nmetadata: {name: a, name: b}\nstatus: {allocatable: {pods: 9}}");
    assert!(directory.run_json("check --node-file node")["notes"].to_string().contains("metadata.name is repeated"));
}
