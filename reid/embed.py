"""`python -m reid.embed`: features for a folder or a spreadsheet of images."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.commands.embed import embed, options_of

    embed(options_of(config))


if __name__ == "__main__":
    launch("embed", main)
