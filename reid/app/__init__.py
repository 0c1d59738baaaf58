"""`python -m reid.app`: one local page on which a model trains, asks, and files the photos."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.app.server import AppOptions, serve
    from reid.cli.options import read_options

    serve(read_options(AppOptions, config))
