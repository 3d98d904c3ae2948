//! The manual's examples.

use std::fs;
use std::path::Path;
use std::process::Command;

#[test]
fn each_example_prints_what_the_manual_shows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut examples = 0;
    for page in ["README.md", "docs/cli.md", "docs/history.md", "docs/report.md"] {
        let text = fs::read_to_string(root.join(page)).unwrap();
        for block in text.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0) {
            let (line, shown) = block.rsplit_once("$ ").unwrap().1.split_once('\n').unwrap();
            let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
            let output =
                command.env_clear().current_dir(&root).args(&shlex::split(line).unwrap()[1..]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), shown, "{page}: {line}");
            examples += 1;
        }
    }
    assert!(examples > 3);
}
