defaults: [_command, _self_]

run: null  # A finished run, or its model.safetensors.

hydra:
  help:
    header: "python -m reid.export run=DIR: write model.onnx."
