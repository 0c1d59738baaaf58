"""`python -m reid.profiler`: the cost of each layer, and the best settings under a memory cap."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import training_settings, typed
    from reid.profiler.study import ProfileConfig, study
    from reid.support.console import log
    from reid.support.devices import keep_freed_memory
    from reid.support.files import write_json

    path = inputs.out_folder(config) / "profile.json"
    settings = training_settings(config, ignore=("profile",))
    keep_freed_memory()
    with inputs.hardware(config) as device:
        write_json(
            path, study(settings, typed(ProfileConfig, config["profile"], "profile"), device)
        )
    log.info(f"Wrote {path}")
