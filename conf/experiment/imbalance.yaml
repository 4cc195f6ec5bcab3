# @package _global_
# When one class is rare, does the method with the lowest error find it, and what does undersampling change?
defaults:
  - override /dataset: rare_digit
  - override /ensemble: bagging
  - override /learner: tree
  # Average precision ranks the rows, and mean probabilities rank them more finely than votes do.
  - override /combiner: sum
  - override /metrics: imbalance

ensemble:
  size: 30
learner:
  max_depth: 2
protocol:
  folds: 5
  repeats: 1

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ensemble: bagging,random_forest
      # A random forest has no such option, so it runs only once.
      ensemble.undersample: false,true
