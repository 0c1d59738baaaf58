# @package _global_
defaults: [_thresholded, _self_]
method:
  _target_: reid.methods.gsmlp.Gsmlp
  own_camera: null  # A number takes candidates by camera: the mutual neighbours among this many
                    # in the image's own, itself included, and among method.cap in the others.
