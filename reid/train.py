"""`python -m reid.train`: train an encoder without labels."""

from reid.cli.launch import Config, import_model_libraries, launch
from reid.cli.merging import note_or_resume
from reid.support.errors import one_of


def main(config: Config) -> float | None:
    """Train, and return a sweeper's objective.

    That is a validation score. It is the test split's only if `dataset.validation=false` was given.
    """
    one_of("objective", config["objective"], "mAP", "rank1", "rank5", "rank10", "mINP")
    settings = note_or_resume(config)  # Before the seconds that importing torch takes.
    import_model_libraries()

    from reid.cli.jobs import run_training
    from reid.support.devices import keep_freed_memory

    keep_freed_memory()
    summary = run_training(settings)
    if config["dataset"]["validation"] or "dataset.validation" in config["given"]:
        return summary.get("final", {}).get(config["objective"])
    return None


if __name__ == "__main__":
    launch("train", main)
