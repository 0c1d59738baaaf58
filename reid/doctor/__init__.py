"""`python -m reid.doctor`: check the computer and a dataset, and give a cure for each finding."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.doctor.job import examine, options_of

    examine(options_of(config))
