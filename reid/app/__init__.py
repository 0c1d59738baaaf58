"""`python -m reid.app`: local pages on which a model trains, asks, and files the photos."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.app.options import AppOptions
    from reid.app.server import serve
    from reid.catalogue.opening import paths_in
    from reid.cli.options import read_options

    serve(read_options(AppOptions, config, answers=paths_in(config["answers"])))
