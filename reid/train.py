"""`python -m reid.train`: train an encoder without labels."""

from pathlib import Path

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.cli.config import create_method, resumed, training_settings
    from reid.support.devices import keep_freed_memory
    from reid.training.run import train

    resume = config["resume"] is not None
    config = resumed(config) if resume else config
    settings = training_settings(config)
    trusted = not resume or config["trust"] or "method" in config["given"]
    keep_freed_memory()
    train(
        settings, create_method(settings.method, trusted), Path(config["out"]).expanduser(), resume
    )


if __name__ == "__main__":
    launch("train", main)
