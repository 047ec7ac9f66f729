"""Options of the benchmark suite, and the table that closes its report."""

import pytest
import torch

from cvcs_fast.bench import report
from cvcs_fast.bench.workloads import WORKLOADS

ROWS = pytest.StashKey[list]()


def pytest_addoption(parser):
    add = parser.getgroup("cvcs_fast").addoption
    add("--workload", action="append", choices=list(WORKLOADS), help="may be repeated")
    add("--device", type=torch.device, default=report.default_device())


def pytest_generate_tests(metafunc):
    options = metafunc.config.option
    workloads = options.workload or report.default_workloads(options.device)
    metafunc.parametrize("workload", workloads, scope="module")


@pytest.fixture(scope="session")
def reported_rows(pytestconfig):
    return pytestconfig.stash.setdefault(ROWS, [])


def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash.get(ROWS, []):
        terminalreporter.section(
            f"beside plain PyTorch: {report.describe_device(config.option.device)}"
        )
        terminalreporter.write_line(report.format_rows(rows))
