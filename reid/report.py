"""`python -m reid.report`: one HTML page on a run or a sweep."""

from pathlib import Path

from reid.cli.launch import Config, launch
from reid.support.typed import typed


def main(config: Config) -> None:
    from reid.pages.report import write_report
    from reid.support.console import log

    run = typed(Path, config["run"], "run")
    out = typed(Path, config["out"], "out") if "out" in config["given"] else run
    log.info(f"Wrote {write_report(run, out)}")


if __name__ == "__main__":
    launch("report", main)
