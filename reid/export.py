"""`python -m reid.export`: a run's encoder as ONNX."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.commands.export import export, options_of

    export(options_of(config))


if __name__ == "__main__":
    launch("export", main)
