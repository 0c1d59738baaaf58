"""`python -m reid.train`: train an encoder without labels."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.cli.jobs import run_training
    from reid.support.devices import keep_freed_memory

    keep_freed_memory()
    run_training(config)


if __name__ == "__main__":
    launch("train", main)
