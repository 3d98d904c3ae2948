//! Where the programs are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Once};

static PATH: LazyLock<String> = LazyLock::new(|| {
    run(Command::new(repository().join("hack/programs")).stderr(Stdio::inherit())).trim_end().to_owned()
});

/// Makes sure that [`program`] finds `prometheus` and `promtool`, which few tests need.
pub fn install_prometheus() {
    static INSTALLED: Once = Once::new();
    let mut programs = Command::new(repository().join("hack/programs"));
    INSTALLED.call_once(|| drop(run(programs.args(["prometheus", "promtool"]).stderr(Stdio::inherit()))));
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `TENON_BIN`, or else the `tenon` that was built along with this test.
pub fn tenon_binary() -> PathBuf {
    let beside_test = || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("tenon");
    let binary = env::var_os("TENON_BIN").map_or_else(beside_test, |path| repository().join(path));
    assert!(binary.exists(), "{} does not exist; `make e2e` builds it", binary.display());
    binary
}

/// A command that finds the Kubernetes programs and Helm, and can reach no cluster or cloud account of the user's.
pub fn program(name: impl AsRef<Path>) -> Command {
    let mut command = Command::new(name.as_ref());
    command.env_clear().envs(env::vars_os().filter(|(name, _)| name == "HOME" || name == "TMPDIR"));
    command.env("PATH", &*PATH).env("KUBECONFIG", "/dev/null").env("RUST_BACKTRACE", "1").stdin(Stdio::null());
    command.envs([
        ("AWS_ACCESS_KEY_ID", "testing"),
        ("AWS_SECRET_ACCESS_KEY", "testing"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

/// The standard output of a command that succeeds, or the standard error of one that does not.
pub(crate) fn try_run(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    match try_run(command) {
        Ok(output) => output,
        Err(error) => {
            panic!("{:?} {:?} failed: {error}", command.get_program(), command.get_args().collect::<Vec<_>>())
        }
    }
}
