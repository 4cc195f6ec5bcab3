# Each group has a folder here, with a file for each built-in component. A plugin's components need no file.
defaults:
  - mcsx_settings
  - dataset: breast_cancer
  - ensemble: adaboost
  - learner: stump
  - selector: null
  - combiner: vote
  - protocol: kfold
  - metrics: default
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  # Hydra must not create any output, because mcsx writes files only after it has checked the input.
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: .
  job:
    chdir: false
  help:
    app_name: mcsx
    template: |-
      mcsx shows why a classifier ensemble works, which members it needs and where it breaks.

      Train and measure ensembles:
        mcsx ensemble=adaboost combiner=vote           train one ensemble and measure it (a run)
        mcsx -m ensemble=adaboost,bagging              run every combination of the values (a sweep)
        mcsx dataset=file dataset.path=FILE dataset.target=COLUMN
                                                       do a run on your own table of features
        mcsx compare [FOLDER | scores.csv]             compare methods, with significance tests

      Use predictions that you already have:
        mcsx read FILE                                 show how mcsx reads a file of predictions
        mcsx audit FILE --target COLUMN --keep 5       choose which models to keep, and how to combine them
        mcsx consensus FILE                            merge several judges' labels, with few or no true labels
        mcsx apply RECOMMENDATION FILE                 apply a saved audit or consensus to new predictions
        mcsx monitor RECOMMENDATION FILE               say whether a member or the rows have changed since the audit

      Manage results and plugins:
        mcsx ui                                        browse the runs' curves in MLflow
        mcsx log FOLDER                                send results that are on disk to MLflow
        mcsx cache [--clear]                           show or clear the cache of members' predictions
        mcsx plugins [NAME]                            list the components, or explain one component's options
        mcsx check PLUGIN                              test that a plugin works with mcsx

      Choose each part of a run with GROUP=NAME:

      $APP_CONFIG_GROUPS

      Set an option with KEY=VALUE, such as ensemble.size=50. These are the current values. To see another
      component's options, choose it before --help, as in: mcsx combiner=product --help

      $CONFIG
      Each command has its own --help. Use --hydra-help to list the flags of Hydra, the configuration library.
