"""`python -m reid.report`: one HTML page on a run or a sweep."""

from pathlib import Path

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.pages.report import write_report
    from reid.support.console import log
    from reid.support.errors import require

    require(config["run"], "run is missing. Give run=DIR, the folder of a run or a sweep.")
    run = Path(config["run"]).expanduser()
    out = Path(config["out"]).expanduser() if "out" in config["given"] else run
    log.info(f"Wrote {write_report(run, out)}")


if __name__ == "__main__":
    launch("report", main)
