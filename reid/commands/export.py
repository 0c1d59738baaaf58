"""Writing a run's encoder as ONNX, for any program or for one tracker."""

from dataclasses import dataclass
from pathlib import Path

from reid.cli.launch import Config
from reid.cli.options import CommandOptions, read_options
from reid.data.augment import MEAN, STD
from reid.data.records import DatasetConfig
from reid.data.splits import read_splits
from reid.model.encoder import Encoder
from reid.model.files import load_model
from reid.model.onnx_export import export_onnx
from reid.retrieval.trackers import WHITE_PIXEL, Target, measure_gate
from reid.support.console import log
from reid.support.devices import CPU
from reid.support.errors import one_of
from reid.support.runs import read_config
from reid.support.typed import typed

# What a program must do to an image before the plain model sees it. It goes into the metadata.
PREPROCESSING = {
    "preprocessing": "Resize bilinearly to size (h, w); then (RGB / 255 - mean) / std.",
    "layout": "NCHW",
    "channels": "RGB",
    "mean": MEAN,
    "std": STD,
}


@dataclass(frozen=True, kw_only=True)
class ExportOptions(CommandOptions):
    """conf/export.yaml explains each."""

    run: Path
    target: str | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target is not None:
            one_of("target", self.target, *WHITE_PIXEL)


def options_of(config: Config) -> ExportOptions:
    return read_options(ExportOptions, config)


def export(options: ExportOptions) -> None:
    path = options.out / "model.onnx"
    with options.hardware():
        encoder = load_model(options.run, CPU)
        if options.target is None:
            difference = export_onnx(encoder, path, PREPROCESSING)
        else:
            difference = _export_for_tracker(encoder, path, options.target, options.run)
    log.info(f"Wrote {path}; onnxruntime agrees with torch to {difference:.0e}.")


def _export_for_tracker(encoder: Encoder, path: Path, tracker: str, run: Path) -> float:
    """Write the model and the tracker's settings. Return onnxruntime's largest difference."""
    folder = run.parent if run.is_file() else run
    dataset = typed(DatasetConfig, read_config(folder)["dataset"], "dataset")
    gate, origin = measure_gate(encoder, read_splits(dataset).train)
    target = Target(tracker, gate)
    difference = export_onnx(encoder, path, target.facts(), target.inputs, target.scale)
    log.info(f"Wrote {target.write_settings(path, encoder)}, with gates from {origin}.")
    return difference
