"""`python -m reid.cluster`: the individuals in a feature file, or among a run's images."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.cluster.job import find_individuals

    find_individuals(config)
