//! What the API server's audit log says was asked of it.

use std::fmt;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::Cluster;

/// One finished request. Those of the control plane's own programs are not logged.
#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    /// Such as `admin` or `system:serviceaccount:kube-system:tenon`.
    pub user: String,
    /// The user agent up to its first slash, such as `tenon`, `tenon-fake` or `kubectl`.
    pub agent: String,
    /// Such as `list` or `patch`.
    pub verb: String,
    /// Such as `nodes` or `pods/eviction`.
    pub resource: String,
    /// The object's name, if the request has one.
    pub name: String,
    /// The reply's HTTP status.
    pub code: u64,
}

impl Request {
    /// Whether it tried to change something, even if it failed or changed nothing. An access review is a question.
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str()) && self.resource != "selfsubjectaccessreviews"
    }

    fn parse(line: &str) -> Option<Self> {
        // The last line may be half written.
        let event: Value = serde_json::from_str(line).ok()?;
        let text = |pointer| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let resource = format!("{}/{}", text("/objectRef/resource"), text("/objectRef/subresource"));
        (text("/stage") == "ResponseComplete").then(|| Self {
            user: text("/user/username").to_owned(),
            agent: text("/userAgent").split('/').next().unwrap_or_default().to_owned(),
            verb: text("/verb").to_owned(),
            resource: resource.trim_end_matches('/').to_owned(),
            name: text("/objectRef/name").to_owned(),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        })
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, agent, verb, resource, name, code } = self;
        write!(f, "{agent} as {user}: {verb} {resource} {name} -> {code}")
    }
}

impl Cluster {
    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        let log = std::fs::read(self.directory().join("audit.jsonl")).unwrap();
        String::from_utf8_lossy(&log).lines().filter_map(Request::parse).collect()
    }

    /// The controller's writes so far, in order, apart from those to its Lease. The fake cloud's are not its own.
    pub fn controller_writes(&self) -> Vec<Request> {
        let counts = |request: &Request| request.agent == "tenon" && request.is_write() && request.resource != "leases";
        self.requests().into_iter().filter(counts).collect()
    }

    /// Waits until the controller has written nothing for a few seconds, and returns how many writes it has made.
    #[track_caller]
    pub fn wait_for_rest(&self) -> usize {
        const QUIET: Duration = Duration::from_secs(6);
        let (mut count, mut since) = (0, Instant::now());
        self.wait_for("the controller stops writing", || {
            let latest = self.controller_writes().len();
            if latest != count {
                (count, since) = (latest, Instant::now());
            }
            (since.elapsed() >= QUIET).then_some(count)
        })
    }
}
