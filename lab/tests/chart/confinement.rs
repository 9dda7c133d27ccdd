//! The requests that the chart's RBAC role and admission policy allow for the agent's token.

use std::fs;

use jettison_lab::{AgentPod, BACKOFF_TAINT_KEY, Lab, Test, Value, json, lab_directory, wait_until};

use crate::fixture::ChartCluster;

const ALLOWED: &str = "status 200";
/// Part of the admission policy's message for a write that concerns another node.
const OWN_NODE_ONLY: &str = "only to its own node";

pub fn list_tests() -> Vec<Test> {
    vec![Test::shared(agent_token_allows_only_required_writes), Test::shared(token_without_node_binding_cannot_write)]
}

#[derive(Debug)]
struct Request {
    method: &'static str,
    /// Relative to `/api/v1`.
    path: String,
    body: Value,
}

impl Request {
    fn patch(target: &str, body: Value) -> Self {
        let namespace = if target.starts_with("pods") { "namespaces/default/" } else { "" };
        Self { method: "PATCH", path: format!("{namespace}{target}"), body }
    }

    fn mark_evicted(pod_name: &str) -> Self {
        Self::patch(&format!("pods/{pod_name}/status"), json!({"status": {"phase": "Failed", "reason": "Evicted"}}))
    }

    fn create_node_event(node_name: &str, host: &str, component: &str) -> Self {
        let body = json!({
            "metadata": {"generateName": "test-"},
            "involvedObject": {"kind": "Node", "name": node_name},
            "reason": "Test",
            "source": {"component": component, "host": host},
            "reportingComponent": component,
            "reportingInstance": host,
        });
        Self { method: "POST", path: "namespaces/default/events".to_owned(), body }
    }

    fn without_body(method: &'static str, path: &str) -> Self {
        Self { method, path: path.to_owned(), body: json!({}) }
    }

    /// Sends the request with `dryRun=All`, and returns the response body followed by `status CODE`.
    /// It uses curl, because kubectl would first send a GET that the token does not always allow.
    fn send_dry_run(&self, lab: &Lab, token: &str) -> String {
        let Self { method, path, body } = self;
        let media_type = if *method == "PATCH" { "strategic-merge-patch+json" } else { "json" };
        lab.run_operator_script(&format!(
            "curl -sS --noproxy '*' --cacert '{}' -H 'Authorization: Bearer {token}' \
               -H 'Content-Type: application/{media_type}' -X {method} -d '{body}' -w 'status %{{http_code}}' \
               'https://127.0.0.1:6443/api/v1/{path}?dryRun=All'",
            lab_directory().join("api.crt").display()
        ))
    }
}

fn read_token(agent: &AgentPod) -> String {
    fs::read_to_string(agent.process.proc_path("root/var/run/secrets/kubernetes.io/serviceaccount/token")).unwrap()
}

/// Returns the enforcing agent's token, once the API server has loaded the policy, which it does asynchronously.
fn wait_until_policy_is_active(fixture: &ChartCluster) -> String {
    let token = read_token(&fixture.ensure_enforcing());
    wait_until("the admission policy is active", || {
        Request::mark_evicted("remote").send_dry_run(&fixture.lab, &token).contains(OWN_NODE_ONLY)
    });
    token
}

fn agent_token_allows_only_required_writes(fixture: &ChartCluster) {
    let token = wait_until_policy_is_active(fixture);
    let patch = Request::patch;
    let (pod, pod_status) = ("pods/bystander", "pods/bystander/status");
    let labels = || json!({"metadata": {"labels": {"app": "changed"}}});
    let condition = |condition_type| json!({"status": {"conditions": [{"type": condition_type, "status": "False"}]}});
    let readiness = |phase: &str, status: &str| {
        let conditions = ["Ready", "ContainersReady"].map(|kind| json!({"type": kind, "status": status}));
        json!({"status": {"phase": phase, "reason": "DeadlineExceeded", "conditions": conditions}})
    };
    let taint = |key, effect| json!({"spec": {"taints": [{"key": key, "effect": effect}]}});
    let owner = |name| json!({"metadata": {"annotations": {"jettison/owner": name}}});
    for (request, expected) in [
        (patch("nodes/node", owner("kube-system/jettison")), ALLOWED),
        (patch("nodes/node", owner("kube-system/second")), "no owner but"),
        (patch("nodes/node", json!({"metadata": {"annotations": {"foreign": "x"}}})), "no metadata"),
        (Request::mark_evicted("bystander"), ALLOWED),
        (patch("nodes/node", taint("jettison/disk-pressure", "PreferNoSchedule")), ALLOWED),
        (patch("nodes/node/status", condition("JettisonPIDPressure")), ALLOWED),
        (patch("nodes/node", taint(BACKOFF_TAINT_KEY, "NoSchedule")), ALLOWED),
        (patch(pod_status, readiness("Failed", "False")), ALLOWED),
        (patch(pod_status, readiness("Running", "False")), "no conditions"),
        (patch(pod_status, json!({"status": {"reason": "DeadlineExceeded"}})), "a pod's status"),
        (patch("nodes/node", taint("jettison/memory-pressure", "NoSchedule")), "nothing on a node"),
        (patch("nodes/node", taint(BACKOFF_TAINT_KEY, "NoExecute")), "nothing on a node"),
        (Request::mark_evicted("remote"), OWN_NODE_ONLY),
        (patch("pods/remote", json!({"spec": {"activeDeadlineSeconds": 1}})), OWN_NODE_ONLY),
        (patch(pod_status, json!({"metadata": {"labels": {"jettison/eviction": "1"}}})), ALLOWED),
        (patch(pod, labels()), "no metadata"),
        (patch(pod_status, labels()), "no metadata"),
        (patch(pod, json!({"metadata": {"labels": null}})), "no metadata"),
        (patch(pod, json!({"metadata": {"annotations": {"foreign": "x"}}})), "no metadata"),
        (patch(pod, json!({"spec": {"containers": [{"name": "main", "image": "foreign"}]}})), "a pod's spec"),
        (patch(pod_status, json!({"status": {"phase": "Succeeded"}})), "a pod's status"),
        (patch(pod_status, json!({"status": {"podIP": "10.201.3.3", "podIPs": null}})), "a pod's status"),
        (patch(pod_status, condition("Ready")), "no conditions"),
        (patch("nodes/other/status", condition("JettisonPIDPressure")), OWN_NODE_ONLY),
        (patch("nodes/node", labels()), "no metadata"),
        (patch("nodes/node", json!({"spec": {"unschedulable": true}})), "nothing on a node"),
        (patch("nodes/node", taint("foreign", "PreferNoSchedule")), "nothing on a node"),
        (patch("nodes/node", taint("jettison/memory-pressure", "NoExecute")), "nothing on a node"),
        (patch("nodes/node/status", condition("Ready")), "no conditions"),
        (Request::create_node_event("other", "node", "jettison"), "events only"),
        (Request::create_node_event("node", "node", "kubelet"), "events only"),
        (Request::create_node_event("other", "other", "jettison"), OWN_NODE_ONLY),
        (Request::without_body("DELETE", "namespaces/default/pods/bystander"), "cannot delete"),
        (Request::without_body("GET", "nodes/node/proxy/configz"), "cannot get resource"),
    ] {
        let response = request.send_dry_run(&fixture.lab, &token);
        assert!(response.contains(expected), "{request:?}: expected {expected:?} in {response}");
    }
}

fn token_without_node_binding_cannot_write(fixture: &ChartCluster) {
    wait_until_policy_is_active(fixture);
    let token = fixture.lab.kubectl("create token jettison -n kube-system");
    let response = Request::mark_evicted("bystander").send_dry_run(&fixture.lab, token.trim());
    assert!(response.contains(OWN_NODE_ONLY), "{response}");
}

/// Makes the API server reject pod status updates from this `agent` pod, but not from its replacement. It rejects spec
/// updates too, since the agent would otherwise have the kubelet fail the pod through `activeDeadlineSeconds`.
pub fn deny_status_updates(lab: &Lab, agent: &AgentPod) {
    const NAME: &str = "deny-status-updates";
    const MESSAGE: &str = "denied by the test";
    let create = |kind: &str, spec: Value| {
        let api_version = "admissionregistration.k8s.io/v1";
        lab.create_object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": NAME}, "spec": spec}));
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods", "pods/status"]});
    let token_pods = "request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([])";
    let validation = json!({"expression": format!("!('{}' in {token_pods})", agent.pod.name()), "message": MESSAGE});
    create(
        "ValidatingAdmissionPolicy",
        json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
    );
    create("ValidatingAdmissionPolicyBinding", json!({"policyName": NAME, "validationActions": ["Deny"]}));

    let request = Request::patch("pods/bystander/status", json!({"status": {"reason": "Evicted"}}));
    wait_until("the agent's status updates are denied", || {
        request.send_dry_run(lab, &read_token(agent)).contains(MESSAGE)
    });
}
