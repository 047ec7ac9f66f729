"""Options of the benchmark suite, and the tables that close its report."""

import pytest

from cvcs_fast.bench import report
from cvcs_fast.bench.workloads import WORKLOADS
from cvcs_fast.runtime.devices import choose_device
from cvcs_fast.runtime.tables import format_table

ROWS = pytest.StashKey[list]()
TABLES = pytest.StashKey[dict]()


def pytest_addoption(parser):
    add = parser.getgroup("cvcs_fast").addoption
    add("--workload", action="append", choices=list(WORKLOADS), help="may be repeated")
    add("--eager", action="store_true", help="leave out the drop-ins' compiled peers")
    add("--device", type=choose_device, default=choose_device(None))


def pytest_generate_tests(metafunc):
    options = metafunc.config.option
    workloads = options.workload or report.default_workloads(options.device)
    if "workload" in metafunc.fixturenames:
        metafunc.parametrize("workload", workloads, scope="module")


@pytest.fixture(scope="session")
def device(pytestconfig):
    return pytestconfig.option.device


@pytest.fixture(scope="session")
def table(pytestconfig):
    """`table(title, row)` adds a row, by column name, to one of the closing tables."""
    tables = pytestconfig.stash.setdefault(TABLES, {})
    return lambda title, row: tables.setdefault(title, []).append(row)


@pytest.fixture(scope="session")
def reported_rows(pytestconfig):
    return pytestconfig.stash.setdefault(ROWS, [])


def pytest_terminal_summary(terminalreporter, config):
    machine = report.describe_device(config.option.device)
    if rows := config.stash.get(ROWS, []):
        terminalreporter.section(f"beside plain PyTorch: {machine}")
        terminalreporter.write_line(report.format_rows(rows))
    for title, rows in config.stash.get(TABLES, {}).items():
        terminalreporter.section(f"{title}: {machine}")
        cells = [[str(value) for value in row.values()] for row in rows]
        terminalreporter.write_line(format_table([list(rows[0]), *cells]))
