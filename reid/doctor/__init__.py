"""`python -m reid.doctor`: check the computer and a dataset, and give a cure for each finding."""

from reid.cli.launch import Config, compose


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import training_settings
    from reid.data.listing import cache_folder
    from reid.doctor.dataset import check_dataset
    from reid.doctor.machine import check_machine
    from reid.support.console import log
    from reid.support.files import write_json

    out, given = inputs.out_folder(config), {key.partition(".")[0] for key in config["given"]}
    if not given & {"model", "experiment"} and "dataset" not in config["given"]:
        # Check the usual weights, since the demo needs none.
        config["model"] = compose("train", ["dataset=market"])["model"]
    settings = training_settings(config)
    with inputs.hardware(config) as device:
        facts, findings = check_machine(device, settings.model, cache_folder(settings.dataset))
        if given & {"experiment", "model"}:  # The user has chosen a model already.
            findings = [one for one in findings if "+experiment=cpu" not in one.cure]
        for name, fact in facts.items():
            parts = (f"{k} {v}" for k, v in fact.items()) if isinstance(fact, dict) else [fact]
            log.info(f"{name + ':':10}{', '.join(parts)}")
        if "dataset" in config["given"]:
            height, width = settings.model.size
            facts["dataset"], more = check_dataset(settings.dataset, (height, width), out)
            findings += more
    write_json(out / "doctor.json", {**facts, "findings": [f._asdict() for f in findings]})
    for finding in findings:
        log.info(f"\n{finding.problem}\n  Cure: {finding.cure}")
    log.info(f"\n{len(findings)} finding(s). Wrote {out / 'doctor.json'}")
