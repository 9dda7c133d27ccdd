//! The driver and the real API client, against a mock API server. No process is killed: the tests report the exits.

use std::sync::Arc;
use std::time::Duration;
use std::{assert_matches, fs};

use jettison_kube::client::{NodeApi, REQUEST_TIMEOUT};
use jettison_kube::cri::RuntimeClient;
use jettison_linux::cgroup::{Cgroup, PodsCgroup};
use jettison_policy::{Cause, Eviction, Stop, StorageLimit};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::watch;
use tokio::time::{self, sleep, timeout};

use super::fixtures::*;
use super::mock_api_server::{Fault, MockApiServer, ServerState};
use crate::eviction::{CommandExecutor, DriverHandle, EvictionDriver};
use crate::journal::PendingEviction;
use crate::mailbox::Mailbox;
use crate::messages::NodeEvent;
use crate::pod_info::{PodCache, PodInfo};
use crate::reclaim::ContainerRemover;
use crate::telemetry::Monitor;

/// Reached only by a test that fails.
const WAIT_TIMEOUT: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

struct Fixture {
    server: MockApiServer,
    driver: DriverHandle,
    pods: watch::Sender<PodCache>,
    pending_evictions: watch::Receiver<Vec<PendingEviction>>,
    node_events: Mailbox<NodeEvent>,
    monitor: Arc<Monitor>,
    /// Has the kubeconfig, and a cgroup tree without pods.
    _directory: TempDir,
}

impl Fixture {
    /// The API server refuses connections until it is started.
    async fn with_server_down(evictions_to_resume: Vec<PendingEviction>) -> Self {
        let (server, directory) = (MockApiServer::bind(), TempDir::new().unwrap());
        let kubeconfig_path = directory.path().join("kubeconfig");
        let kubeconfig = json!({
            "clusters": [{"name": "mock", "cluster": {"server": server.url}}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
            "current-context": "mock",
        });
        fs::write(&kubeconfig_path, kubeconfig.to_string()).unwrap();
        for cgroup in ["", "kubepods"] {
            fs::create_dir_all(directory.path().join(cgroup)).unwrap();
            fs::write(directory.path().join(cgroup).join("cgroup.controllers"), "").unwrap();
        }
        let pods = watch::Sender::new(PodCache::from([(VICTIM_UID.into(), Arc::new(build_running_pod()))]));
        let runtime = RuntimeClient::new(directory.path().join("absent.sock").to_str().unwrap()).unwrap();
        let executor = CommandExecutor {
            request_limits: Default::default(),
            api: NodeApi::new(jettison_kube::connect(Some(&kubeconfig_path), None).await.unwrap(), "node"),
            container_remover: ContainerRemover {
                runtime,
                pod_logs_directory: directory.path().join("logs"),
                filesystems: None,
            },
            cgroups: PodsCgroup::find(&Cgroup::root(directory.path()), "/", false).unwrap(),
            pods: pods.subscribe(),
        };
        let (node_events, monitor) = (Mailbox::for_this_thread(), Monitor::start(None, false).unwrap());
        let is_taint_update_pending = watch::channel(false).1;
        let driver = EvictionDriver::new(
            executor,
            node_events.clone(),
            monitor.clone(),
            is_taint_update_pending,
            evictions_to_resume,
        );
        let pending_evictions = driver.subscribe_to_pending_evictions();
        Self { server, driver: driver.spawn(), pods, pending_evictions, node_events, monitor, _directory: directory }
    }

    async fn with_faults(faults: impl IntoIterator<Item = Fault>) -> Self {
        let mut fixture = Self::with_server_down(Vec::new()).await;
        fixture.server.lock_state().faults.extend(faults);
        fixture.server.start();
        fixture
    }

    fn start_stopped_kill(&self) {
        self.driver.notify_stopped(VICTIM_UID.into());
        self.driver.resume_eviction(Box::new(build_memory_kill()));
    }

    fn update_pod(&self, info: PodInfo) {
        self.pods.send_modify(|cache| _ = cache.insert(VICTIM_UID.into(), Arc::new(info)));
    }

    /// Returns all events for the real-time thread, up to and including one that matches `is_last`.
    async fn wait_for_node_event(&self, is_last: fn(&NodeEvent) -> bool) -> Vec<NodeEvent> {
        let mut events = Vec::new();
        wait_until(|| {
            events.extend(self.node_events.take());
            events.iter().any(is_last)
        })
        .await;
        events
    }

    async fn wait_until_reported(&self) {
        self.wait_for_node_event(|event| matches!(event, NodeEvent::ReportFinished(_))).await;
        self.assert_pending_count(0);
    }

    async fn wait_for_server(&self, condition: fn(&ServerState) -> bool) {
        wait_until(|| condition(&self.server.lock_state())).await;
    }

    #[track_caller]
    fn assert_pending_count(&self, expected: usize) {
        assert_eq!(self.pending_evictions.borrow().len(), expected);
        assert_eq!(self.monitor.metrics.pending_evictions.get(), expected as u64);
    }

    #[track_caller]
    fn assert_requests(&self, expected: &[&str]) {
        assert_eq!(self.server.lock_state().pod_requests, expected);
    }

    #[track_caller]
    fn assert_pod_is_evicted(&self) {
        let pod = self.server.lock_state().pod.clone().unwrap();
        assert_eq!((&pod["status"]["phase"], &pod["status"]["reason"]), (&json!("Failed"), &json!("Evicted")));
        assert!(pod["metadata"]["annotations"]["jettison/eviction"].is_string(), "{pod}");
    }

    #[track_caller]
    fn assert_nothing_is_patched(&self) {
        assert_eq!(self.server.lock_state().patches, Vec::<Value>::new());
    }
}

async fn wait_until(mut condition: impl FnMut() -> bool) {
    let poll = async {
        while !condition() {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(WAIT_TIMEOUT, poll).await.expect("the condition becomes true");
}

fn replace_with_successor(pod: &mut Option<Value>) {
    let metadata = &mut pod.as_mut().unwrap()["metadata"];
    metadata["uid"] = "successor-uid".into();
    metadata["resourceVersion"] = "2".into();
}

fn set_succeeded(pod: &mut Option<Value>) {
    let pod = pod.as_mut().unwrap();
    pod["status"]["phase"] = "Succeeded".into();
    pod["metadata"]["resourceVersion"] = "2".into();
}

#[tokio::test]
async fn kill_is_reported_and_then_released() {
    let fixture = Fixture::with_faults([]).await;
    fixture.start_stopped_kill();
    let events = fixture.wait_for_node_event(|event| matches!(event, NodeEvent::ReportFinished(_))).await;
    assert_matches!(events[..], [NodeEvent::ReportPending(_), NodeEvent::ReportFinished(_)]);
    fixture.assert_pod_is_evicted();

    fixture.update_pod(with_terminated_containers(with_failed_phase(build_running_pod())));
    let events = fixture.wait_for_node_event(|event| matches!(event, NodeEvent::VictimReleased(_))).await;
    assert_eq!(events.len(), 1);
    fixture.assert_requests(&["GET", "PATCH/status"]);
    let conditions = fixture.server.lock_state().patches[0]["status"]["conditions"].clone();
    let actual: Vec<_> = conditions
        .as_array()
        .unwrap()
        .iter()
        .map(|condition| ["type", "status", "reason"].map(|key| &condition[key]))
        .collect();
    let expected = [
        ["Ready", "False", "PodFailed"],
        ["ContainersReady", "False", "PodFailed"],
        ["DisruptionTarget", "True", "TerminationByKubelet"],
    ];
    assert_eq!(json!(actual), json!(expected));
}

#[tokio::test]
async fn resumed_eviction_creates_no_second_event() {
    let fixture = Fixture::with_faults([]).await;
    fixture.start_stopped_kill();
    fixture.wait_for_server(|state| state.event_request_count == 1).await;
    fixture.start_stopped_kill();
    fixture.wait_for_server(|state| state.event_request_count >= 2).await;
    // A conflict would be retried several times in this time.
    sleep(Duration::from_millis(100)).await;
    let state = fixture.server.lock_state();
    assert_eq!((state.events.len(), state.event_request_count), (1, 2));
}

#[tokio::test]
async fn storage_limit_eviction_creates_an_event_and_is_no_disruption() {
    let fixture = Fixture::with_faults([]).await;
    let cause = Cause::StorageLimit(StorageLimit::Pod { limit: "1Gi".parse().unwrap() });
    let eviction = Eviction { pod: build_pod(), usage: None, cause, stop: Stop::Kill };
    let expected_message = eviction.message();
    fixture.driver.start_eviction(Box::new(eviction));
    fixture.driver.notify_stopped(VICTIM_UID.into());
    fixture.wait_until_reported().await;
    fixture.assert_pod_is_evicted();

    fixture.wait_for_server(|state| !state.events.is_empty()).await;
    let state = fixture.server.lock_state();
    assert!(!state.patches[0]["status"]["conditions"].to_string().contains("DisruptionTarget"));
    let event = &state.events[0];
    assert_eq!((&event["reason"], &event["message"]), (&json!("Evicted"), &json!(expected_message)));
    assert_eq!(event["involvedObject"]["uid"], VICTIM_UID);
}

#[tokio::test]
async fn graceful_eviction_patches_the_status_and_then_the_spec() {
    let fixture = Fixture::with_faults([]).await;
    fixture.driver.resume_eviction(Box::new(build_graceful_eviction()));
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["PATCH/status", "PATCH"]);
    let pod = fixture.server.lock_state().pod.clone().unwrap();
    assert_eq!((&pod["status"]["phase"], &pod["spec"]["activeDeadlineSeconds"]), (&json!("Running"), &json!(1)));
}

#[tokio::test]
async fn every_status_patch_changes_the_annotation() {
    let fixture = Fixture::with_faults([]).await;
    fixture.driver.resume_eviction(Box::new(build_memory_kill()));
    fixture.wait_for_server(|state| !state.patches.is_empty()).await;
    fixture.driver.notify_stopped(VICTIM_UID.into());
    fixture.wait_until_reported().await;
    let state = fixture.server.lock_state();
    for [earlier, later] in state.patches.array_windows() {
        assert_ne!(earlier["metadata"]["annotations"], later["metadata"]["annotations"]);
    }
    assert!(state.patches.len() >= 2);
}

#[tokio::test]
async fn kill_is_reported_when_a_server_that_was_down_returns() {
    let mut fixture = Fixture::with_server_down(Vec::new()).await;
    fixture.start_stopped_kill();
    fixture.wait_for_node_event(|event| matches!(event, NodeEvent::ReportPending(_))).await;
    // Several attempts are refused in this time.
    sleep(Duration::from_millis(300)).await;
    fixture.assert_pending_count(1);

    fixture.server.start();
    fixture.wait_until_reported().await;
    fixture.assert_pod_is_evicted();
    fixture.wait_for_server(|state| state.events.len() == 1).await;
}

#[tokio::test]
async fn report_is_retried_after_throttling() {
    let fixture = Fixture::with_faults([Fault::Status(429), Fault::None, Fault::Status(429)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "GET", "PATCH/status", "GET", "PATCH/status"]);
    fixture.assert_pod_is_evicted();
}

#[tokio::test]
async fn report_is_retried_after_an_internal_error() {
    let fixture = Fixture::with_faults([Fault::None, Fault::Status(500)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "PATCH/status", "GET", "PATCH/status"]);
    fixture.assert_pod_is_evicted();
}

#[tokio::test]
async fn report_that_is_rejected_in_every_form_sets_the_deadline_and_is_retried() {
    let rejections = [Fault::None, Fault::Status(422), Fault::Status(422), Fault::Status(422)];
    let fixture = Fixture::with_faults(rejections).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_pod_is_evicted();
    assert_eq!(fixture.server.lock_state().patches[0]["spec"]["activeDeadlineSeconds"], 1);
}

#[tokio::test]
async fn report_sets_a_label_if_the_annotation_is_rejected() {
    let fixture = Fixture::with_faults([Fault::None, Fault::Status(422)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    let pod = fixture.server.lock_state().pod.clone().unwrap();
    assert_eq!((&pod["status"]["phase"], &pod["metadata"]["annotations"]), (&json!("Failed"), &Value::Null));
    assert!(pod["metadata"]["labels"]["jettison/eviction"].is_string(), "{pod}");
}

#[tokio::test]
async fn report_changes_the_spec_if_no_change_of_metadata_is_admitted() {
    let fixture = Fixture::with_faults([Fault::None, Fault::Status(400), Fault::Status(403)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "PATCH/status", "PATCH/status", "PATCH/status", "PATCH"]);
    assert_eq!(fixture.server.lock_state().pod.as_ref().unwrap()["status"]["phase"], "Failed");
}

#[tokio::test]
async fn slow_response_is_awaited_without_a_second_request() {
    let fixture = Fixture::with_faults([Fault::None, Fault::Delay(Duration::from_millis(1500))]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "PATCH/status"]);
    fixture.assert_pod_is_evicted();
}

#[tokio::test]
async fn request_without_a_response_times_out_and_is_retried() {
    let fixture = Fixture::with_faults([Fault::NoResponse]).await;
    fixture.start_stopped_kill();
    fixture.wait_for_server(|state| !state.pod_requests.is_empty()).await;
    time::pause();
    time::advance(REQUEST_TIMEOUT).await;
    time::resume();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "GET", "PATCH/status"]);
    fixture.assert_pod_is_evicted();
}

#[tokio::test]
async fn conflict_is_retried_with_the_new_resource_version() {
    let update_version = |pod: &mut Option<Value>| pod.as_mut().unwrap()["metadata"]["resourceVersion"] = "2".into();
    let fixture = Fixture::with_faults([Fault::None, Fault::ConcurrentWrite(update_version)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "PATCH/status", "GET", "PATCH/status"]);
    fixture.assert_pod_is_evicted();
}

#[tokio::test]
async fn pod_that_was_deleted_needs_no_report() {
    let fixture = Fixture::with_faults([Fault::ConcurrentWrite(|pod| *pod = None)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET"]);
}

#[tokio::test]
async fn pod_that_is_deleted_before_the_patch_needs_no_retry() {
    let fixture = Fixture::with_faults([Fault::None, Fault::ConcurrentWrite(|pod| *pod = None)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "PATCH/status"]);
}

#[tokio::test]
async fn successor_of_the_same_name_is_not_marked() {
    let fixture = Fixture::with_faults([Fault::None, Fault::ConcurrentWrite(replace_with_successor)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "PATCH/status", "GET"]);
    fixture.assert_nothing_is_patched();
}

#[tokio::test]
async fn successor_of_the_same_name_is_not_stopped_gracefully() {
    let fixture = Fixture::with_faults([Fault::ConcurrentWrite(replace_with_successor)]).await;
    fixture.driver.resume_eviction(Box::new(build_graceful_eviction()));
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["PATCH/status", "PATCH"]);
    fixture.assert_nothing_is_patched();
}

#[tokio::test]
async fn pod_that_has_already_succeeded_is_not_marked() {
    let fixture = Fixture::with_faults([Fault::ConcurrentWrite(set_succeeded)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET"]);
}

#[tokio::test]
async fn pod_that_succeeds_before_the_patch_is_not_marked() {
    let fixture = Fixture::with_faults([Fault::None, Fault::ConcurrentWrite(set_succeeded)]).await;
    fixture.start_stopped_kill();
    fixture.wait_until_reported().await;
    fixture.assert_requests(&["GET", "PATCH/status", "GET"]);
    fixture.assert_nothing_is_patched();
}

#[tokio::test]
async fn journaled_eviction_stays_pending_until_it_is_resumed_and_reported() {
    let mut fixture = Fixture::with_server_down(vec![build_memory_kill()]).await;
    fixture.assert_pending_count(1);
    fixture.start_stopped_kill();
    fixture.wait_for_node_event(|event| matches!(event, NodeEvent::ReportPending(_))).await;
    fixture.assert_pending_count(1);

    fixture.server.start();
    fixture.wait_until_reported().await;
}

#[tokio::test]
async fn shutdown_waits_for_an_eviction_that_was_just_requested() {
    let fixture = Fixture::with_faults([Fault::Status(500)]).await;
    fixture.start_stopped_kill();
    timeout(WAIT_TIMEOUT, fixture.driver.shut_down()).await.unwrap();
    fixture.assert_pod_is_evicted();
    fixture.assert_pending_count(0);
}

#[tokio::test]
async fn shutdown_without_an_eviction_does_not_wait() {
    let fixture = Fixture::with_server_down(Vec::new()).await;
    timeout(WAIT_TIMEOUT, fixture.driver.shut_down()).await.unwrap();
}
