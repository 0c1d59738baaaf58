"""The fair sample, and the estimate of the proposals' precision."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import binom

from reid.catalogue.admission import submit
from reid.catalogue.answers import replies
from reid.catalogue.estimate import estimate_of, interval, with_fair_questions
from reid.catalogue.events import Edit, Verdict
from reid.catalogue.questions import Question, QuestionChooser
from reid.catalogue.sample import LOTS, FairSample, pairs_with_lots
from reid.constraints.answers import Answer, content_text
from reid.constraints.applying import apply_constraints
from reid.constraints.subjects import Subjects
from tests.catalogue.making import made
from tests.helpers import graph_of, read_csv, read_json, succeed


class Survey:
    """Individuals of four photos each. The model has joined some of them in twos."""

    def __init__(self, individuals=60, mixed=30, model="first", tracks=None):
        self.who, self.model = np.arange(4 * individuals) // 4, model
        count, rng = len(self.who), np.random.default_rng(0)
        looks = rng.normal(size=(individuals, 16))[self.who] + 0.5 * rng.normal(size=(count, 16))
        self.features = torch.nn.functional.normalize(torch.from_numpy(looks).float())
        self.own = torch.from_numpy(np.where(self.who < mixed, self.who // 2, self.who))
        tracks = np.full(count, -1) if tracks is None else tracks
        paths = [f"/{row}.jpg" for row in range(count)]
        self.subjects = Subjects(paths, np.arange(count) + 1, tracks, [""] * count)
        self.answers = []

    def sample(self, shown=None):
        known = self.subjects.knowing(self.answers)
        given = self.subjects, known, self.answers, self.features, self.own, self.model
        return FairSample(*given, shown)

    def answer(self, pairs, word=None):
        for a, b in pairs:
            said = word or ("same" if self.who[a] == self.who[b] else "different")
            contents = content_text(a + 1), content_text(b + 1)
            self.answers.append(Answer(f"/{a}.jpg", f"/{b}.jpg", said, "", *contents))

    def truth(self):
        known = self.subjects.knowing(self.answers).constraints
        groups = apply_constraints(self.own, self.features, known).numpy()
        units = known.units.numpy()
        is_open = (groups[:, None] == groups) & (units[:, None] != units)
        return (self.who[:, None] == self.who)[is_open].mean()


@pytest.mark.parametrize("span", [(0, LOTS), (0, LOTS // 7), (LOTS // 3, LOTS - 5)])
def test_pairs_are_found_by_their_lots_as_a_search_of_all_pairs_finds_them(span):
    rng = np.random.default_rng(0)
    groups, keys = rng.integers(-1, 4, 60), rng.integers(LOTS, size=60)
    keys[:10] = keys[10]  # Copies of one photo.
    expected = [
        (a, b)
        for a, b in itertools.combinations(range(60), 2)
        if groups[a] == groups[b] >= 0 and span[0] <= (keys[a] + keys[b]) % LOTS < span[1]
    ]
    assert sorted(zip(*pairs_with_lots(groups, keys, *span), strict=True)) == expected


def test_the_interval_holds_any_precision_nine_times_in_ten():
    for count in (5, 12, 30, 36):
        rights = np.arange(count + 1)
        low, high = np.array([interval(x, count - x, 0, 10_000) for x in rights]).T
        assert count < 30 or (high - low).max() <= 0.35
        for truth in np.linspace(0, 1, 201):
            assert binom.pmf(rights, count, truth)[(low <= truth) & (truth <= high)].sum() >= 0.89


def test_the_estimate_follows_the_groups_as_the_answers_correct_them():
    """The answers lift the precision from 0.53 to about 0.65, and leave no wrong pair of theirs."""
    errors, held = [], 0
    for seed in range(20):
        survey = Survey(100, mixed=66, model=str(seed))
        survey.answer(survey.sample().unanswered(36))
        found, truth = estimate_of(survey.sample())["estimate"], survey.truth()
        errors.append(found["precision"] - truth)
        held += found["low"] <= truth <= found["high"]
    assert held >= 18 and abs(np.mean(errors)) < 0.04


def test_a_huge_group_is_regrouped_on_some_of_its_images(monkeypatch):
    monkeypatch.setattr("reid.catalogue.sample.MOST_REGROUPED", 10)
    survey = Survey(10)
    survey.own[:] = 0
    survey.answer(survey.sample().unanswered(1), "different")
    assert survey.sample().tally == {"different": 1}


def test_answers_to_other_questions_do_not_count():
    survey = Survey(200, mixed=0)
    order = survey.sample().unanswered(10_000)
    assert len(set(order)) == len(order) == 1200
    survey.answer(order[100::40], "different")
    assert not survey.sample().tally and estimate_of(survey.sample())["answers_needed"] == 36
    survey.answer(survey.sample().unanswered(12))
    assert set(survey.sample().tally) == {"same"}


@pytest.mark.parametrize("word", ["unsure", "skipped"])
def test_a_pair_without_a_sure_answer_widens_the_interval_both_ways(word):
    survey = Survey(400, mixed=200)
    order = survey.sample().unanswered(33)
    survey.answer(order[3:])
    if word == "unsure":
        survey.answer(order[:3], word)
    found = estimate_of(survey.sample())["estimate"]
    low, high = interval(found["same"], found["different"], 0, found["pairs"])
    assert found["unknown"] == 3 and found["low"] < low - 0.02 and found["high"] > high + 0.01
    assert found["precision"] == found["same"] / (found["same"] + found["different"])


def test_the_sample_goes_by_content_and_model_and_passes_over_what_is_settled():
    first = Survey().sample().unanswered(20)
    renamed = Survey()
    renamed.subjects.paths = renamed.subjects.paths[::-1]
    assert renamed.sample().unanswered(20) == first != Survey(model="other").sample().unanswered(20)
    tracked = Survey(tracks=np.arange(240) // 4).sample()
    assert tracked.pairs == 15 * 16 and all(a // 4 != b // 4 for a, b in tracked.unanswered(999))


def test_groups_of_another_model_get_no_estimate():
    survey = Survey()
    survey.answer(survey.sample().unanswered(36))
    for shown in (np.arange(240) // 40, np.arange(240) // 2):
        figures = estimate_of(survey.sample(shown))
        assert figures["estimate"] is None and "not as this model" in figures["estimate_note"]


def test_the_sample_gets_its_turns_one_answer_at_a_time_and_fewer_once_it_has_enough():
    survey, turns = Survey(200, mixed=0), []
    instructive = [Question(row, row + 400, [], []) for row in range(80)]
    for _ in range(80):
        first = with_fair_questions(instructive, survey.sample(), 30)[0]
        turns.append(first not in instructive)
        instructive = [question for question in instructive if question != first]
        survey.answer([first.pair])
    assert sum(turns[:50]) == 30 and sum(turns[60:]) == 2


def test_no_instructive_question_is_about_a_spared_image():
    survey = Survey()
    chooser = QuestionChooser(graph_of(survey.features), survey.own)
    assert any(min(question.pair) < 100 for question in chooser.questions(20, {}))
    questions = chooser.questions(20, {}, spared=set(range(100)))
    assert len(questions) == 20 and all(min(question.pair) >= 100 for question in questions)


def test_an_answer_is_no_reply_once_an_edit_has_placed_both_its_photos():
    catalogue = made()
    submit(catalogue, Verdict(id="one", a=0, b=1, answer="same"))
    for photo, left in ((0, 1), (1, 0)):
        group = catalogue.group(catalogue.photo(photo).group_id)
        seen = {"photos": [catalogue.photo(photo).seen()], "groups": [group.seen()]}
        submit(catalogue, Edit(id=f"edit{photo}", group=group.id, **seen))
        assert len(replies(catalogue)) == left


def test_from_cluster_through_review_to_an_estimate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, who = np.random.default_rng(0), np.arange(240) // 8
    features = rng.normal(size=(30, 64))[who] + 0.4 * rng.normal(size=(240, 64))
    who[::8] += 100  # One photo of each group shows a look-alike.
    paths = [f"{row}.jpg" for row in range(240)]
    # Without contents the lots would follow the paths, and so this folder's name.
    np.savez("f.npz", features=features, paths=paths, contents=np.arange(240) + 1)

    said = succeed("cluster", "features=f.npz", "out=c")
    assert read_json("c/summary.json")["estimate"] is None
    assert "36 more answers" in said.out + said.err

    succeed("review", "features=f.npz", "questions=60", "out=r")
    lines = ["a,b,answer"]
    for row in read_csv("r/questions.csv"):
        a, b = (who[int(Path(row[side]).stem)] for side in "ab")
        lines.append(f"{row['a']},{row['b']},{'same' if a == b else 'different'}")
    Path("answers.csv").write_text("\n".join(lines))
    said = succeed("cluster", "features=f.npz", "answers=answers.csv", "out=c")
    found = read_json("c/summary.json")["estimate"]
    assert 0.4 < found["low"] < 0.78 < found["high"] and found["basis"] in said.out + said.err
    assert 25 <= found["same"] + found["different"] <= 38 and found["unknown"] == 0

    succeed("cluster", "features=f.npz", "answers=c", "out=merged")
    merged = read_json("merged/summary.json")["estimate"]
    assert (merged["same"], merged["different"]) == (found["same"], found["different"])
