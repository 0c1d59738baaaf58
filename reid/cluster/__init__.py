"""`python -m reid.cluster`: the individuals in a feature file, or among a run's images."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.cli.grouping import grouping_options
    from reid.cluster.job import ClusterOptions, find_individuals

    find_individuals(grouping_options(ClusterOptions, config))
