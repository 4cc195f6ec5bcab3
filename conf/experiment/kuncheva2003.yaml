# @package _global_
# Kuncheva and Whitaker's question (2003): which diversity measure follows the ensemble's gain over its members?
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
