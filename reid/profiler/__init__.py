"""`python -m reid.profiler`: the cost of each layer, and the best settings under a memory cap."""

from reid.cli.launch import Config


def main(config: Config) -> None:
    from reid.cli.config import training_settings
    from reid.cli.options import CommandOptions, read_options
    from reid.profiler.study import ProfileConfig, study
    from reid.support.console import log
    from reid.support.devices import keep_freed_memory
    from reid.support.files import write_json
    from reid.support.typed import typed

    options = read_options(CommandOptions, config)
    settings = training_settings(config, ignore=["profile"])
    profile = typed(ProfileConfig, config["profile"], "profile")
    keep_freed_memory()
    path = options.out / "profile.json"
    with options.hardware() as device:
        write_json(path, study(settings, profile, device))
    log.info(f"Wrote {path}")
