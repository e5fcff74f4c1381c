"""Steps that run test suites, in which a skipped test counts against the step."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

from gpu_check.checks import made_up_writers
from gpu_check.step import Failed, Shell, Skipped, describe_exit, need_modules

# The tests mostly wait for float64 references and for new contexts, so they gain from running side by side.
MOST_SHARDS = 8
REHEARSED_GTESTS = "Main/TrainerTest.ARateMayChangeBetweenRounds/cuda*"


def judge(reports: list[Path]) -> str:
    """From JUnit's XML, which both GoogleTest and pytest write."""
    cases = [case for report in reports for case in ElementTree.parse(report).iter("testcase")]
    for tags, verb, verdict in (
        ({"failure", "error"}, "failed", Failed),
        ({"skipped"}, "were skipped", Skipped),
    ):
        if found := [(case, child) for case in cases for child in case if child.tag in tags]:
            case, child = found[0]
            count, reason = len({each for each, _ in found}), " ".join(child.get("message", "").split())
            raise verdict(f"{count} of {len(cases)} tests {verb}, first {case.get('name')}: {reason}")
    if not cases:
        raise Failed("no test ran")
    return f"tests passed: {len(cases)}"


def sanitizer(shell: Shell, tool: str) -> list[str]:
    return [shell.tool("compute-sanitizer"), "--tool", tool, "--error-exitcode", "1"]


def run_gtests(pattern: str, tool: str | None, shell: Shell) -> str:
    under = sanitizer(shell, tool) if tool else []
    count = min(MOST_SHARDS, len(os.sched_getaffinity(0)))
    reports = [shell.scratch / f"{shard}.xml" for shard in range(count)]
    command = [
        *under,
        str(shell.rig.pack.tests),
        f"--gtest_filter={REHEARSED_GTESTS if shell.rig.rehearsal else pattern}",
    ]
    shards = [
        shell.start(
            *command,
            f"--gtest_output=xml:{report}",
            GTEST_TOTAL_SHARDS=str(count),
            GTEST_SHARD_INDEX=str(shard),
        )
        for shard, report in enumerate(reports)
    ]
    statuses = [shell.wait(shard) for shard in shards]
    for status, report in zip(statuses, reports, strict=True):
        if not report.exists():
            raise Failed(describe_exit(status, shell.printed()))
    # The sanitizer's findings are in no report, and matter more than a skip.
    findings = [line for line in shell.printed().splitlines() if "SUMMARY: " in line and ": 0 " not in line]
    if findings:
        raise Failed(findings[0].strip("= "))
    verdict = judge(reports)
    if any(statuses):
        raise Failed(describe_exit(next(filter(None, statuses)), shell.printed()))
    return verdict


def sanitize_job(tool: str, shell: Shell) -> None:
    """At full sizes and through graphs, as no test is."""
    job = ("examples/synthetic.yaml", "--device", "cuda", *made_up_writers(shell, 2, 1))
    shell.run(*sanitizer(shell, tool), shell.rig.pack.covey, "run", *job, "--out", shell.scratch / "run")


def run_pytest(
    paths: str,
    chosen: str,
    rehearsed: str,
    shell: Shell,
    modules: tuple[str, ...] = (),
    tools: tuple[str, ...] = (),
) -> str:
    """`chosen` and `rehearsed` are for -k."""
    need_modules("pytest", "numpy", *modules)
    for tool in tools:
        shell.tool(tool)
    report, pack = shell.scratch / "report.xml", shell.rig.pack
    shell.run(
        *(
            sys.executable,
            "-m",
            "pytest",
            "-v",
            "-rs",
            "-s",
            "-p",
            "no:cacheprovider",
            f"--junitxml={report}",
        ),
        *(*paths.split(), "-k", rehearsed if shell.rig.rehearsal else chosen),
        allowed=(0, 1),
        COVEY_BUILD=str(pack.programs),
        COVEY_MNIST=str(pack.mnist),
        COVEY_TEST_DEVICE="cuda",
    )
    return judge([report])
