"""`python -m reid.export`: a run's encoder as ONNX."""

from reid.cli.launch import Config, launch


def main(config: Config) -> None:
    from reid.cli import inputs
    from reid.data.augment import MEAN, STD
    from reid.model.files import load_model
    from reid.model.onnx_export import export_onnx
    from reid.support.console import log
    from reid.support.devices import CPU

    path = inputs.out_folder(config) / "model.onnx"
    preprocessing = {
        "preprocessing": "Resize bilinearly to size (h, w); then (RGB / 255 - mean) / std.",
        "layout": "NCHW",
        "channels": "RGB",
        "mean": MEAN,
        "std": STD,
    }
    with inputs.hardware(config):
        difference = export_onnx(load_model(inputs.path(config, "run"), CPU), path, preprocessing)
    log.info(f"Wrote {path}; onnxruntime agrees with torch to {difference:.0e}.")


if __name__ == "__main__":
    launch("export", main)
