//! Programs that run beside a test and never outlive it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use crate::poll::poll;
use crate::programs::run;

/// A running program, with its output in a file. Dropping it kills it.
pub struct Process(pub(crate) Arc<Running>);

pub(crate) struct Running {
    pub(crate) log: PathBuf,
    child: Mutex<Child>,
    /// Kills the child if the test itself is killed. It is gone once the child is expected to end.
    watchdog: Mutex<Option<Child>>,
    may_exit: AtomicBool,
}

impl Process {
    /// Starts it, with its output in `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", "read -r _; kill -KILL $0", &child.id().to_string()]);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self(Arc::new(Running {
            log,
            child: Mutex::new(child),
            watchdog: Mutex::new(Some(watchdog)),
            may_exit: false.into(),
        }))
    }

    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.0.child.lock().unwrap().id()
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.0.exit_status()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.0.log).unwrap()).into_owned()
    }

    /// Sends a signal, such as `STOP`, `CONT` or `TERM`.
    pub fn signal(&self, name: &str) {
        assert_eq!(self.0.exit_status(), None, "it has already exited");
        run(Command::new("sh").args(["-c", "kill -s $0 $1", name, &self.id().to_string()]));
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&self) {
        self.0.dismiss_watchdog();
        let mut child = self.0.child.lock().unwrap();
        child.kill().and_then(|()| child.wait()).expect("a child process can be killed");
    }

    /// From now on, the test does not fail if this program ends by itself.
    pub fn allow_exit(&self) {
        self.0.may_exit.store(true, Ordering::Relaxed);
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        let status = poll("the program exits", || self.0.exit_status());
        self.0.dismiss_watchdog();
        status
    }
}

impl Running {
    /// How it ended, if it did and no test asked for that.
    pub(crate) fn unexpected_exit(&self) -> Option<ExitStatus> {
        let is_expected = self.may_exit.load(Ordering::Relaxed) || self.watchdog.lock().unwrap().is_none();
        self.exit_status().filter(|_| !is_expected)
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    fn dismiss_watchdog(&self) {
        if let Some(mut watchdog) = self.watchdog.lock().unwrap().take() {
            watchdog.kill().and_then(|()| watchdog.wait()).expect("a child process can be killed");
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A loopback port that is free, and that no other test of this process gets.
pub fn free_port() -> u16 {
    // Above the API servers' ports, and below those that the kernel gives to outgoing connections.
    const FIRST: u32 = 26_000;
    const COUNT: u32 = 6_000;
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let offset = std::process::id().wrapping_mul(397) % COUNT;
    (0..COUNT)
        .map(|_| u16::try_from(FIRST + (offset + TAKEN.fetch_add(1, Ordering::Relaxed)) % COUNT).unwrap())
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("some loopback port is free")
}
