# @package _global_
# Reproduce figures 2 to 5 of Brown (2009): AdaBoost and bagging with decision stumps, on 10 repeats of 2 folds.
report:
  paper: brown2009
  figures: [png, pdf]

metrics:
  orders:
    max_order: 4

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ensemble: adaboost,bagging
