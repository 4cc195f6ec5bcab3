# @package _global_
# Ask the question of Kuncheva and Whitaker (2003): which diversity measure correlates best with the accuracy that an
# ensemble gains over its average member?
defaults:
  - override /learner: tree

ensemble:
  size: 25
protocol:
  folds: 5
  repeats: 1
report:
  paper: kuncheva2003
  figures: [png, pdf]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: iris,wine,breast_cancer,digits
      ensemble: bagging,random_subspace,random_forest,extra_trees
      learner.max_depth: 2,4,null
