# python -m reid.report run=DIR: write report.html; for a sweep, also its table as sweep.csv and
# sweep.tex, and its curves as sweep_*.svg.
defaults: [_command, _self_]

run: null  # The folder of a run or a sweep. The page goes there too, unless out= is given.
