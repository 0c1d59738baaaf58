"""`python -m reid.export`: a run's encoder as ONNX."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.cli.config import typed
    from reid.data.augment import MEAN, STD
    from reid.data.records import DatasetConfig
    from reid.data.splits import read_splits
    from reid.model.files import load_model
    from reid.model.onnx_export import export_onnx
    from reid.retrieval.trackers import WHITE, Target, usual_gate
    from reid.support.console import log
    from reid.support.devices import CPU
    from reid.support.errors import one_of
    from reid.support.runs import read_config

    path = inputs.out_folder(config) / "model.onnx"
    preprocessing = {
        "preprocessing": "Resize bilinearly to size (h, w); then (RGB / 255 - mean) / std.",
        "layout": "NCHW",
        "channels": "RGB",
        "mean": MEAN,
        "std": STD,
    }
    with inputs.hardware(config):
        run = inputs.path(config, "run")
        encoder = load_model(run, CPU)
        if config["target"] is None:
            difference = export_onnx(encoder, path, preprocessing)
        else:
            one_of("target", config["target"], *WHITE)
            stored = read_config(run.parent if run.is_file() else run)["dataset"]
            gate, origin = usual_gate(encoder, read_splits(typed(DatasetConfig, stored)).train)
            target = Target(config["target"], gate)
            difference = export_onnx(encoder, path, target.facts(), target.inputs, target.scale)
            log.info(f"Wrote {target.write_settings(path, encoder)}, with gates from {origin}.")
    log.info(f"Wrote {path}; onnxruntime agrees with torch to {difference:.0e}.")


if __name__ == "__main__":
    launch("export", main)
