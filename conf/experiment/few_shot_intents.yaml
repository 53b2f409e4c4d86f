# @package _global_
# icl-bench run -m experiment=few_shot_intents
# The published few-shot splits of two intent datasets. docs/reproduction.md says what ICL_BENCH_DATA_DIR must hold.
split: official
train_size: full
hydra:
  sweeper:
    params:
      model: mpnet
      dataset: file
      method: strong_probe,linear_probe
      method.unlabelled: 3000,0
    grids:
      banking77_5: &banking77
        dataset.name: banking77_5
        dataset.path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/banking77/train_5.parquet'"
        dataset.test_path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/banking77/test.parquet'"
        dataset.unlabelled_path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/banking77/unlabelled.parquet'"
      banking77_10:
        <<: *banking77
        dataset.name: banking77_10
        dataset.path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/banking77/train_10.parquet'"
      clinc150_5: &clinc150
        dataset.name: clinc150_5
        dataset.path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/clinc150/train_5.parquet'"
        dataset.test_path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/clinc150/test.parquet'"
        dataset.unlabelled_path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/clinc150/unlabelled.parquet'"
      clinc150_10:
        <<: *clinc150
        dataset.name: clinc150_10
        dataset.path: "'${oc.env:ICL_BENCH_DATA_DIR,data}/few_shot/clinc150/train_10.parquet'"
