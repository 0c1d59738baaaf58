"""`python -m reid.evaluate`: score a run, a feature file, or an untrained model as a baseline."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.commands.evaluate import evaluate, options_of

    evaluate(options_of(config))


if __name__ == "__main__":
    launch("evaluate", main)
