//! Takes the samples of a recording.

use std::io::{self, Write};

use jettison_kube::client::NodeApi;
use jettison_kube::manifest::FeatureGates;
use jettison_kube::objects::{NodeObject, PodObject};
use jettison_policy::Measured;
use jettison_replay::Recorder;
use tokio::time::Instant;

use super::pod_tracker::PodTracker;
use crate::output::print_status;

pub struct Sampler<'a> {
    api: &'a NodeApi,
    node: &'a NodeObject,
    feature_gates: FeatureGates,
    recorder: Recorder<Box<dyn Write>>,
    started_at: Instant,
    sample_count: u64,
    /// Whether the last stats request failed. It limits warnings to one for each outage.
    has_request_failed: bool,
}

impl<'a> Sampler<'a> {
    pub fn new(
        api: &'a NodeApi,
        node: &'a NodeObject,
        feature_gates: FeatureGates,
        recorder: Recorder<Box<dyn Write>>,
    ) -> Self {
        Self {
            api,
            node,
            feature_gates,
            recorder,
            started_at: Instant::now(),
            sample_count: 0,
            has_request_failed: false,
        }
    }

    pub fn sample_count(&self) -> u64 {
        self.sample_count
    }

    pub fn bytes_written(&self) -> u64 {
        self.recorder.bytes_written()
    }

    /// Requests the kubelet's stats and writes one sample. Fails only if the write fails: a kubelet under pressure
    /// often times out, so a failed request just skips the sample.
    pub async fn record_sample(&mut self, tracker: &mut PodTracker) -> io::Result<()> {
        let summary = match self.api.get_summary().await {
            Ok(summary) => summary,
            Err(error) => {
                if !self.has_request_failed {
                    print_status(&format!("warning: skipping samples until the kubelet responds: {error}"));
                }
                self.has_request_failed = true;
                return Ok(());
            }
        };
        self.has_request_failed = false;

        let measure_pod = |pod: &PodObject| Measured {
            pod: self.feature_gates.convert_pod(pod).into(),
            usage: summary.find_pod_usage(pod),
        };
        let pods: Vec<_> = tracker.active_pods().map(measure_pod).collect();
        let mut evicted_uids = Vec::new();
        for pod in tracker.take_evicted_pods() {
            print_status(&format!("{pod} was evicted."));
            evicted_uids.push(pod.uid);
        }
        self.sample_count += 1;
        self.recorder.append_sample(
            self.started_at.elapsed(),
            &summary.to_readings(Some(self.node)),
            &pods,
            &evicted_uids,
        )
    }
}
