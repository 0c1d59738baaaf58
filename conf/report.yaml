# python -m reid.report run=DIR: write report.html.
defaults: [_command, _self_]

run: null  # The folder of a run or a sweep. The page goes there too, unless out= is given.
