# python -m reid.export run=DIR: write model.onnx.
defaults: [_command, _self_]

run: null  # A finished run, or its model.safetensors.
target: null  # boxmot, ultralytics or deepstream: take that tracker's input, and write its settings.
