# python -m reid.embed run=DIR images=PATH: write features.npz.
defaults: [_command, _images, _self_]

images: null  # A folder, a list, a file of boxes, a tracked video or one image.
