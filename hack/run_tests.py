"""Runs the test programs that a Cargo command builds, side by side and each as soon as it is built.

`cargo test` builds all and then runs one program at a time. That leaves processors idle while the AWS SDK compiles,
and again while the end-to-end tests wait.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import IO

END_TO_END = "e2e"
PROCESSORS = len(os.sched_getaffinity(0))
# The build and the end-to-end tests take longest, so the other programs yield to them.
NICENESS = "5"
OUTPUT = Lock()


@dataclass
class Program:
    name: str
    command: list[str]
    directory: Path
    is_end_to_end: bool = False


@dataclass
class Outcome:
    name: str
    passed: bool
    seconds: float
    processor_seconds: float

    def __str__(self) -> str:
        status = "ok" if self.passed else "FAILED"
        return f"{status:6} {self.seconds:5.0f} s {self.processor_seconds:5.0f} s of CPU  {self.name}"


def say(text: str) -> None:
    with OUTPUT:
        print(text, end="", flush=True)


def finish(name: str, process: "subprocess.Popen[str]", began: float) -> Outcome:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Outcome(name, process.returncode == 0, time.monotonic() - began, usage.ru_utime + usage.ru_stime)


def run(program: Program) -> Outcome:
    """The end-to-end tests are shown line by line, and any other program when it ends."""
    began = time.monotonic()
    with subprocess.Popen(
        program.command,
        cwd=program.directory,
        env={**os.environ, "CARGO_MANIFEST_DIR": str(program.directory)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        assert process.stdout
        for text in process.stdout if program.is_end_to_end else [f"--- {program.name}\n{process.stdout.read()}"]:
            say(text)
        return finish(program.name, process, began)


def test_programs(messages: IO[str]) -> Iterator[Program]:
    """Cargo may build a package's tests before its main binary, so those that can run it wait for it."""
    waiting: list[Program] = []
    with_binary: set[Path] = set()
    for message in map(json.loads, messages):
        if message["reason"] != "compiler-artifact":
            continue
        directory, kinds = Path(message["manifest_path"]).parent, message["target"]["kind"]
        is_main = Path(message["target"]["src_path"]) == directory / "src/main.rs"
        if is_main and not message["profile"]["test"]:
            with_binary.add(directory)
            yield from [program for program in waiting if program.directory == directory]
            waiting = [program for program in waiting if program.directory != directory]
        if not (message["profile"]["test"] and message["target"]["test"]):
            continue
        is_end_to_end = message["target"]["name"] == END_TO_END
        command = [message["executable"]]
        if not is_end_to_end:
            command = ["nice", "-n", NICENESS, *command, f"--test-threads={PROCESSORS}"]
        name = os.path.relpath(message["target"]["src_path"])
        program = Program(name, command, directory, is_end_to_end)
        if kinds == ["test"] and directory not in with_binary and (directory / "src/main.rs").exists():
            waiting.append(program)
        else:
            yield program
    yield from waiting


def build_and_test(build_command: list[str], set_up: str, pool: ThreadPoolExecutor) -> list[Outcome]:
    began = time.monotonic()
    running: list[Future[Outcome]] = []
    end_to_end: list[Program] = []
    with (
        subprocess.Popen([set_up], stdout=subprocess.DEVNULL, text=True) as installer,
        subprocess.Popen(build_command, stdout=subprocess.PIPE, text=True) as build,
    ):
        assert build.stdout
        for program in test_programs(build.stdout):
            if program.is_end_to_end:
                end_to_end.append(program)
            else:
                running.append(pool.submit(run, program))
        outcomes = [finish("the build", build, began)]
        if not outcomes[0].passed:
            return outcomes
        if installer.wait() != 0:
            outcomes.append(Outcome(set_up, False, 0, 0))
            end_to_end.clear()
    # These run the `tenon` binary, which Cargo does not know and so may build after them.
    outcomes += map(run, end_to_end)
    if not running and not end_to_end:
        outcomes.append(Outcome("the search for test programs", False, 0, 0))
    return outcomes + [future.result() for future in running]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m hack.run_tests", description=__doc__)
    parser.add_argument("--set-up", required=True, help="a program that the end-to-end tests need to have run")
    parser.add_argument("build", nargs="+", help="the Cargo command, which is asked for messages in JSON")
    arguments = parser.parse_args()
    pool = ThreadPoolExecutor(max(PROCESSORS, 2))
    try:
        outcomes = build_and_test([*arguments.build, "--message-format=json-render-diagnostics"], arguments.set_up, pool)
    finally:
        pool.shutdown(cancel_futures=True)
    outcomes.sort(key=lambda outcome: (not outcome.passed, outcome.seconds))
    say("".join(f"{outcome}\n" for outcome in outcomes))
    return 0 if all(outcome.passed for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
