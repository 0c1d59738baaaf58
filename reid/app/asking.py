"""The open questions, and how far the groups can be trusted. Both follow people's decisions."""

from dataclasses import dataclass, field
from typing import Any

from reid.catalogue.answers import as_answers
from reid.catalogue.estimate import LINKED_TRACKS, estimate_of, no_estimate, with_fair_questions
from reid.catalogue.questions import Question, QuestionChooser
from reid.cli.sampling import links_tracks
from reid.cluster.pipeline import Analysis
from reid.methods.base import Method
from reid.methods.reliability import judge
from reid.review.choosing import groups_to_ask_about

QUESTIONS = 30  # Enough to last until they are renewed. Chosen by hand.


@dataclass(frozen=True)
class Assessment:
    questions: list[Question] = field(default_factory=list)  # With photo ids in place of rows.
    figures: dict[str, Any] = field(default_factory=dict)  # For summary.json.


def assess(analysis: Analysis, method: Method, is_learning: bool) -> Assessment:
    """While the model `is_learning`, each of its tables would need a fair sample of its own."""
    graph, ids = analysis.constrained(), analysis.ids
    verdicts = analysis.images.subjects.knowing(as_answers(analysis.catalogue)).verdicts
    chooser = QuestionChooser(graph, groups_to_ask_about(method, graph))
    chosen = chooser.questions(QUESTIONS, verdicts)
    if is_learning:
        estimate = no_estimate("the model is still learning")
    elif links_tracks(analysis.images):
        estimate = no_estimate(LINKED_TRACKS)
    else:
        sample = analysis.sample(method, to_ask=True)
        chosen, estimate = with_fair_questions(chosen, sample, QUESTIONS), estimate_of(sample)
    questions = [
        Question(ids[a], ids[b], [ids[row] for row in near_a], [ids[row] for row in near_b])
        for a, b, near_a, near_b in chosen
    ]
    figures = analysis.figures()
    verdict = judge(figures, learned=True)
    return Assessment(questions, figures | verdict | estimate | {"warnings": analysis.warnings})
