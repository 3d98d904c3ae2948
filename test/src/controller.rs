//! Runs `tenon controller`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::ops::Deref;
use std::process::Command;
use std::time::Duration;

use crate::{Cluster, Process, free_port, tenon_binary};

/// A controller that is about to start.
pub struct TenonCommand<'a> {
    cluster: &'a Cluster,
    command: Command,
    flags: BTreeMap<String, String>,
}

/// A running controller. Dropping it kills it.
#[must_use = "the controller is killed when this is dropped"]
pub struct Tenon {
    process: Process,
    health_port: u16,
    metrics_port: u16,
}

impl Cluster {
    /// A controller with the fake provider, a boot time of 1 s, moves that do not wait, debug logs and no leader election.
    pub fn tenon(&self) -> TenonCommand<'_> {
        TenonCommand { cluster: self, command: self.command(tenon_binary()), flags: BTreeMap::new() }
            .flag("cloud-provider", "fake")
            .flag("fake-boot-time", "1s")
            .flag("consolidation-patience", "0s")
            .flag("disable-leader-election", true)
            .flag("log-level", "debug")
    }
}

impl TenonCommand<'_> {
    /// Sets `--name=value`, in place of any earlier value.
    pub fn flag(mut self, name: &str, value: impl Display) -> Self {
        self.flags.insert(name.to_owned(), value.to_string());
        self
    }

    /// Leaves out a flag that [`Cluster::tenon`] sets.
    pub fn without(mut self, name: &str) -> Self {
        self.flags.remove(name);
        self
    }

    /// Sets a variable, such as `KUBECONFIG`.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Removes a variable.
    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Starts it, and waits until `/readyz` passes.
    #[track_caller]
    pub fn start(self) -> Tenon {
        let (cluster, tenon) = (self.cluster, self.spawn());
        cluster.wait_until("the controller is ready", || tenon.probe("/readyz"));
        tenon
    }

    /// Starts it, and does not wait.
    pub fn spawn(mut self) -> Tenon {
        let (health_port, metrics_port) = (free_port(), free_port());
        self = self.flag("bind-address", Ipv4Addr::LOCALHOST);
        self = self.flag("health-probe-port", health_port).flag("metrics-port", metrics_port);
        self.command.arg("controller").args(self.flags.iter().map(|(name, value)| format!("--{name}={value}")));
        Tenon { process: self.cluster.spawn("tenon", &mut self.command), health_port, metrics_port }
    }
}

impl Tenon {
    /// Whether `/healthz` or `/readyz` passes.
    pub fn probe(&self, path: &str) -> bool {
        http_get(self.health_port, path).is_some()
    }

    /// The loopback port of `/metrics`.
    pub fn metrics_port(&self) -> u16 {
        self.metrics_port
    }

    /// The text of `/metrics`.
    pub fn metrics(&self) -> String {
        http_get(self.metrics_port, "/metrics").expect("/metrics is served")
    }

    /// The sum of the series that start like `prefix`, which is a whole name and perhaps labels, if there are any.
    pub fn metric(&self, prefix: &str) -> Option<f64> {
        let value = |line: &str| {
            let rest = line.strip_prefix(prefix).filter(|rest| rest.starts_with([' ', '{', ',', '}']))?;
            rest.rsplit(' ').next()?.parse::<f64>().ok()
        };
        self.metrics().lines().filter_map(value).reduce(|sum, value| sum + value)
    }
}

impl Deref for Tenon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// The body of a reply with status 200 from a loopback port. HTTP/1.0 keeps it from being chunked.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(30))).ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}
