"""From the options of `reid.doctor` to its findings, on the screen and in doctor.json."""

from dataclasses import dataclass
from typing import Any

from reid.cli.config import training_settings
from reid.cli.launch import Config, compose
from reid.cli.options import CommandOptions, read_options
from reid.data.listing import cache_folder
from reid.doctor.dataset import check_dataset
from reid.doctor.machine import check_machine
from reid.support.console import log
from reid.support.files import write_json
from reid.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class DoctorOptions(CommandOptions):
    settings: Settings  # Of the training that the same arguments would start.
    model_chosen: bool
    dataset_chosen: bool


def options_of(config: Config) -> DoctorOptions:
    sections = {key.partition(".")[0] for key in config["given"]}
    model_chosen = bool(sections & {"model", "experiment"})
    dataset_chosen = "dataset" in config["given"]
    if not model_chosen and not dataset_chosen:
        # Check the usual weights, since the demo needs none.
        config = config | {"model": compose("train", ["dataset=market"])["model"]}
    return read_options(
        DoctorOptions,
        config,
        settings=training_settings(config),
        model_chosen=model_chosen,
        dataset_chosen=dataset_chosen,
    )


def examine(options: DoctorOptions) -> None:
    model, dataset = options.settings.model, options.settings.dataset
    with options.hardware() as device:
        facts, findings = check_machine(device, model, options.model_chosen, cache_folder(dataset))
        for name, fact in facts.items():
            log.info(f"{name + ':':10}{_in_one_line(fact)}")
        if options.dataset_chosen:
            height, width = model.size
            facts["dataset"], of_dataset = check_dataset(dataset, (height, width), options.out)
            findings += of_dataset
    path = options.out / "doctor.json"
    write_json(path, {**facts, "findings": [finding._asdict() for finding in findings]})
    for finding in findings:
        log.info(f"\n{finding.problem}\n  Cure: {finding.cure}")
    log.info(f"\n{len(findings)} finding(s). Wrote {path}")


def _in_one_line(fact: dict[str, Any] | str) -> str:
    if isinstance(fact, str):
        return fact
    return ", ".join(f"{key} {value}" for key, value in fact.items())
