"""What earlier releases stored, as this one reads it. The files themselves are never rewritten."""

from typing import Any

FORMAT_1_TARGETS = {
    f"icl_bench.{old}.{name}": f"icl_bench.{new}.{name}"
    for old, new, names in [
        ("data.hub", "data.hub_dataset", "HubDataset"),
        ("data.own", "data.file_dataset", "FileDataset SampleDataset"),
        ("engine.api_model", "engine.models.api_model", "ApiModel"),
        ("engine.local_model", "engine.models.local_model", "LocalModel"),
        ("methods.baselines", "methods.baselines", "Majority Tfidf"),
        ("methods.cond_acc", "methods.ordering.cond_acc", "CondAcc"),
        ("methods.finetune", "methods.tuning.finetune", "Finetune"),
        ("methods.instruction_tune", "methods.tuning.instruction_tune", "InstructionTune InstructionTuneIcl"),
        ("methods.ordering", "methods.ordering.selectors", "GlobalE LocalE Oracle PdoFewShot PdoU PdoUP RandomOrder"),
        ("methods.prompting", "methods.prompting.icl", "Icl Prompting"),
        ("methods.similar", "methods.prompting.icl_similar", "IclSimilar"),
    ]
    for name in names.split()
}
"""Where each class of 0.1.0 is today. Run ids hold the old paths of its methods, so those never change."""
BUNDLED = ("icl_bench.data.file_dataset.SampleDataset", "icl_bench.data.file_dataset.ShortReviews")
"""Up to 0.2.0, these had one edition."""


def with_moved_targets(config: Any) -> Any:
    """A stored config, with today's path in each `_target_`, and the edition of a bundled dataset."""
    if not isinstance(config, dict):
        return config
    moved = {
        key: FORMAT_1_TARGETS.get(value, value) if key == "_target_" else with_moved_targets(value)
        for key, value in config.items()
    }
    return {"edition": 1} | moved if moved.get("_target_") in BUNDLED else moved
