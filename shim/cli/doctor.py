"""`shim doctor`: check Redis, the queues and the settings."""

from shim.cli import showing
from shim.cli.loading import load_app
from shim.contrib.monitor.checkup import checkup
from shim.contrib.monitor.subject import Subject


def main(argv: list[str], app_path: str | None) -> int:
    parser = showing.parser_for(
        "doctor", "Check Redis, the queues and the settings. Exits with 1 on an error."
    )
    parser.add_argument("--strict", action="store_true", help="exit with 1 on a warning too")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args(argv)
    findings = list(checkup(Subject(load_app(app_path))))
    if options.json:
        showing.print_json([finding._asdict() for finding in findings])
    for finding in () if options.json else findings:
        print(f"{finding.level:<9}{finding.check:<14}{showing.printable(finding.message)}")
        if finding.fix:
            print(f"{'':<23}Fix: {showing.printable(finding.fix)}")
    failing = ("error", "warning") if options.strict else ("error",)
    return int(any(finding.level in failing for finding in findings))
