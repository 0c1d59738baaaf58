"""`python -m reid.search`: each query's best matches in a gallery, and whether it is new."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.commands.search import options_of, search

    search(options_of(config))


if __name__ == "__main__":
    launch("search", main)
