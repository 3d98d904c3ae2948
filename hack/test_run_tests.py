"""Runs the test runner on a build and on test programs that are shell scripts."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

KINDS = {"binary": "bin", "launcher": "bin"}


class RunTests(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)
        # Two scripts that open this pipe wait for each other, and so pass only if they run at once.
        os.mkfifo(self.directory / "pipe")

    def script(self, name: str, code: str) -> str:
        path = self.directory / name
        path.write_text(f"#!/bin/sh\n{code}\n")
        path.chmod(0o755)
        return str(path)

    def run_tests(self, programs: dict[str, str], after_build: str = "", set_up: str = "") -> tuple[int, str]:
        """The build reports each of `programs`, and then two binaries that are no tests."""
        messages = [
            {
                "reason": "compiler-artifact",
                "manifest_path": str(self.directory / "Cargo.toml"),
                "target": {
                    "name": name,
                    "src_path": str(self.directory / "src/main.rs") if name == "binary" else f"{name}.rs",
                    "test": True,
                    "kind": [KINDS.get(name, "test")],
                },
                "profile": {"test": name not in KINDS},
                "executable": self.script(name, code),
            }
            for name, code in {**programs, "launcher": "exit 1", "binary": "exit 1"}.items()
        ]
        lines = [f"echo '{json.dumps(message)}'" for message in [*messages, {"reason": "build-finished"}]]
        lines.insert(len(programs) + 1, "sleep 0.3; touch linked")
        build = self.script("build", "\n".join([f"cd '{self.directory}'", *lines, after_build]))
        command = [sys.executable, "-m", "hack.run_tests", "--set-up", self.script("set-up", set_up), build]
        root = Path(__file__).parents[1]
        done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False, timeout=150)
        return done.returncode, done.stdout + done.stderr

    def test_any_failure_fails_the_run_and_stops_no_other_program(self) -> None:
        names = ["first", "e2e", "second", "third"]
        for failing in names:
            code, output = self.run_tests({name: f"echo {name} ran; exit {int(name == failing)}" for name in names})
            self.assertEqual((code, output.count(" ran\n")), (1, len(names)), output)
            self.assertRegex(output.splitlines()[-1], f"^FAILED .* {failing}.rs$")

    def test_a_program_that_is_killed_fails(self) -> None:
        self.assertEqual(self.run_tests({"unit": "kill -KILL $$"})[0], 1)

    def test_a_failed_build_or_set_up_fails_and_so_does_finding_no_tests(self) -> None:
        self.assertEqual(self.run_tests({"unit": ""})[0], 0)
        self.assertEqual(self.run_tests({"unit": ""}, after_build="exit 1")[0], 1)
        self.assertEqual(self.run_tests({"unit": ""}, set_up="exit 1")[0], 1)
        self.assertEqual(self.run_tests({})[0], 1)

    def test_programs_run_beside_each_other_and_beside_the_end_to_end_tests(self) -> None:
        for other in ("other", "e2e"):
            self.assertEqual(self.run_tests({"unit": "echo >pipe", other: "cat pipe"})[0], 0)

    def test_only_the_end_to_end_tests_wait_for_the_end_of_the_build(self) -> None:
        programs = {"e2e": "test -e built", "unit": "echo >pipe"}
        self.assertEqual(self.run_tests(programs, after_build="cat pipe >/dev/null; touch built")[0], 0)

    def test_the_tests_of_a_package_with_a_binary_wait_for_it(self) -> None:
        (self.directory / "src").mkdir()
        (self.directory / "src/main.rs").touch()
        self.assertEqual(self.run_tests({"cli": "test -e linked"})[0], 0)
