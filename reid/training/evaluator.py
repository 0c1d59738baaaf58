"""Scoring a run's model on its test split: before training, during it and at its end."""

from collections.abc import Callable
from typing import Any

from reid.data.images import TestImages
from reid.data.listing import cache_folder
from reid.marks.cache import obstacle
from reid.retrieval.embedding import embed_stored
from reid.retrieval.features import Features
from reid.retrieval.marks import with_marks
from reid.retrieval.metrics import score
from reid.training.examples import QueryExamples
from reid.training.recorder import Recorder
from reid.training.trainer import Trainer


class Evaluator:
    """It gives its scores to the recorder. Without test images, it does nothing."""

    def __init__(
        self,
        trainer: Trainer,
        test: TestImages | None,
        recorder: Recorder,
        poll: Callable[[], None],
    ) -> None:
        """`poll` is called between slices of images, and may raise."""
        self.trainer, self.test, self.recorder, self.poll = trainer, test, recorder, poll
        self.queries = QueryExamples()  # The final evaluation fills this, for the report.

    def evaluate(self, final: bool = False) -> Features | None:
        """Score the model as it is now, and return the test images' features."""
        if not self.test:
            return None
        trainer, settings = self.trainer, self.trainer.settings
        if settings.deterministic:  # Embedding turns TF32 off, which would affect the worker too.
            trainer.refresher.settle()
        with trainer.span("evaluation"):
            model = trainer.objective.saved_encoder
            features = embed_stored(model, self.test, settings.eval.batch_size, self.poll)
            watch = self.queries if final else None
            scores = score(features, trainer.device, watch=watch, draws=self.test.draws)
            self.recorder.scores(trainer.step, scores, final)
        return features

    def score_with_marks(self, features: Features | None) -> dict[str, Any] | None:
        """The scores of a search by features and marks together, if the last graph took marks."""
        trainer, settings = self.trainer, self.trainer.settings
        if features is None or not trainer.builder.marks or obstacle(len(features)):
            return None
        if "marks_share" not in self.recorder.history.generations[-1]:
            return None
        with trainer.span("evaluation"):
            cache = cache_folder(settings.dataset)
            marked = with_marks([features], cache, settings.graph.upright)
            draws = self.test.draws if self.test else 0
            return score(marked[0], trainer.device, draws=draws) if marked else None
