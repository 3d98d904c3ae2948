//! What kubectl runs for `kubectl tenon`. `cargo install` makes no links, so this starts the `tenon` beside it under its
//! own name.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let own = env::current_exe().and_then(|path| path.canonicalize());
    let program = own.map(|path| path.with_file_name("tenon")).ok().filter(|path| path.exists());
    let program = program.unwrap_or_else(|| "tenon".into());
    let error = Command::new(&program).arg0("kubectl-tenon").args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", program.display());
    ExitCode::from(2)
}
