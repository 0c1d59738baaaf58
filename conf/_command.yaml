# What every command takes.
defaults:
  - _self_
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none

out: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}  # The folder to write to. Job n of a sweep writes to out/n.
device: auto                           # auto, cpu, cuda, cuda:N or mps
threads: null                          # Compute threads; null is one for each core.

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: ${hydra.job.num}
