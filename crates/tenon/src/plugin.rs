//! The command line as `kubectl tenon`, which has kubectl's habits.

use std::ffi::OsString;
use std::path::Path;

use crate::input::reading_the_cluster;

/// kubectl takes these before the command too. Each has a value.
const GLOBAL_FLAGS: [&str; 5] = ["-n", "--namespace", "--context", "--kubeconfig", "--request-timeout"];

/// Whether the program was started under the name that kubectl looks for.
pub(crate) fn is_called(arguments: &[OsString]) -> bool {
    arguments.first().and_then(|program| Path::new(program).file_name()).is_some_and(|name| name == "kubectl-tenon")
}

/// With no `-f`, a command reads the cluster.
pub(crate) fn adapt(command: clap::Command) -> clap::Command {
    reading_the_cluster(command.bin_name("kubectl tenon"))
}

/// Moves the command in front of the flags that come before it.
pub(crate) fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut place = 1;
    while let Some(word) = arguments.get(place).and_then(|word| word.to_str()) {
        match GLOBAL_FLAGS.iter().find(|flag| word.starts_with(**flag)) {
            Some(flag) => place += if word == *flag { 2 } else { 1 },
            None => {
                arguments[1..=place].rotate_right(1);
                break;
            }
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_flags_may_come_before_the_command() {
        let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
        for (line, expected) in [
            ("k -n shop --context=a explain deploy web", "k explain -n shop --context=a deploy web"),
            ("k -nshop history", "k history -nshop"),
            ("k explain -n shop", "k explain -n shop"),
            ("k --help", "k --help"),
            ("k -n", "k -n"),
        ] {
            assert_eq!(command_first(words(line)), words(expected));
        }
    }
}
