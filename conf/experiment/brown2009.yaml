# @package _global_
# Figures 3 to 5 of Brown (2009): AdaBoost beside bagging, on stumps, over 10 × 2 folds.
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
