import numpy as np
import pytest
import slow
import tiny
import torch

from agreebase import AgreebaseError
from agreebase.ingest.models import kernels
from agreebase.ingest.models.loading import speller_for
from agreebase.ingest.scoring import scorer as scorer_module
from agreebase.ingest.scoring.engine import Engine
from agreebase.ingest.scoring.scorer import Scorer
from agreebase.ingest.scoring.tasks import PLAIN, Variant

VARIANTS = [PLAIN, Variant("group", [1, 2]), Variant("que", [5]), Variant("both", [1, 2, 5]), Variant("empty", [])]
SENTENCES = [
    "Les amis de Noé que mon père a {rencontrés|rencontré} sont partis.",
    "Les amis de Noé que ses sœurs ont {vus|vu} pendant l'été.",
    "La maison du juge qu'il avait déjà {visitée|visitées} était isolée, et le cœur n'y est pas.",
    "The keys to the old cabinet {work with|works with} it.",
]
TASKS = [slow.task(marked, item_id, VARIANTS) for item_id, marked in enumerate(SENTENCES)]
MASKABLE = ["gpt2", "llama", "gpt_neox", "opt", "mistral", "qwen2"]


def scorer_and_reference(architecture, attention="eager", kind="bytes", **options):
    tokenizer = tiny.tokenizer(kind)
    model = tiny.model(architecture, len(tokenizer), attention)
    scorer = Scorer(
        model, speller_for(tokenizer, model.config, architecture), name=architecture, **{"device": "cpu"} | options
    )
    return scorer, slow.Slow(tiny.model(architecture, len(tokenizer)), tokenizer)


def logps(answer):
    return {(score.item_id, score.condition): score[4:8] for score in answer.scores}


def assert_equals_slow(scorer, reference, tasks):
    layers = range(scorer.facts.n_layers + 1)
    answer = scorer.score(tasks, layers)
    assert not answer.omissions
    for task in tasks:
        for variant in task.variants:
            assert logps(answer)[task.item_id, variant.name] == pytest.approx(
                reference.score(task, variant.words), abs=3e-4
            )
    plain = [reference.vectors(task.text, task.spans) for task in tasks]
    for layer in layers:
        expected = np.concatenate([own[layer] for own in plain])
        np.testing.assert_allclose(answer.vectors[layer], expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("architecture", "attention"),
    [*((name, kind) for name in MASKABLE for kind in ("eager", "sdpa")), ("gemma2", "eager")],
)
def test_the_tree_equals_a_plain_pass(architecture, attention):
    scorer, reference = scorer_and_reference(architecture, attention)
    assert scorer.engine.abilities.takes_trees
    assert scorer.engine.abilities.takes_scopes
    assert_equals_slow(scorer, reference, TASKS)
    assert abs(reference.margin(TASKS[0], [5]) - reference.margin(TASKS[0])) > 1e-3, "the masks must matter"


def test_a_window_counted_in_places_gets_no_tree_but_keeps_its_masks():
    scorer, reference = scorer_and_reference("gpt_neo")
    assert not scorer.engine.abilities.takes_trees
    assert_equals_slow(scorer, reference, TASKS)


@pytest.mark.parametrize("architecture", ["bloom", "mamba"])
def test_other_architectures_are_scored_plainly_and_refuse_masks_by_name(architecture):
    scorer, reference = scorer_and_reference(architecture)
    tasks = [task._replace(variants=[PLAIN]) for task in TASKS]
    for task in tasks:
        assert logps(scorer.score(tasks))[task.item_id, "none"] == pytest.approx(reference.score(task), abs=3e-4)
    with pytest.raises(AgreebaseError, match=f"{architecture}.* cannot take the mask of group"):
        scorer.score(TASKS)


def test_alibi_gets_no_tree_but_may_keep_its_masks():
    scorer, reference = scorer_and_reference("mpt")
    assert not scorer.engine.abilities.takes_trees
    found = logps(scorer.score(TASKS))
    for task in TASKS:
        assert found[task.item_id, "both"] == pytest.approx(reference.score(task, [1, 2, 5]), abs=3e-4)


def test_a_model_that_looks_ahead_is_refused():
    with pytest.raises(AgreebaseError, match="left to right"):
        scorer_and_reference("bert")


def test_scores_do_not_depend_on_the_batch():
    scorer, _ = scorer_and_reference("llama", "sdpa")
    together = logps(scorer.score(TASKS))
    alone = {key: own for task in TASKS for key, own in logps(scorer.score([task])).items()}
    scorer.engine.max_pieces = 1
    for other in (alone, logps(scorer.score(TASKS[::-1]))):
        assert other.keys() == together.keys()
        np.testing.assert_allclose([other[key] for key in together], list(together.values()), atol=1e-4)


def test_items_that_start_alike_share_their_prefix():
    scorer, _ = scorer_and_reference("llama")
    tasks = [
        slow.task(f"Les amis de Noé que mon père a {{{verb}s|{verb}}}", at)
        for at, verb in enumerate(["vu", "lu", "porté"])
    ]
    counts = []
    for some in (tasks[:1], tasks):
        scorer.engine.n_pieces = 0
        scorer.score(some)
        counts.append(scorer.engine.n_pieces)
    assert counts[1] < 2 * counts[0]


def test_a_batch_shrinks_and_carries_on_when_memory_runs_out(monkeypatch):
    scorer, _ = scorer_and_reference("llama")
    expected, run = logps(scorer.score(TASKS)), Engine._run

    def cramped(engine, layout, layers):
        if layout.pieces.size > 150:
            raise torch.OutOfMemoryError
        return run(engine, layout, layers)

    monkeypatch.setattr(Engine, "_run", cramped)
    found = logps(scorer.score(TASKS))
    assert scorer.engine.max_pieces <= 150
    np.testing.assert_allclose([found[key] for key in expected], list(expected.values()), atol=1e-4)


def _always_swap_kernels(monkeypatch):
    monkeypatch.setattr(kernels, "_WORTH_TIMING", 0)
    monkeypatch.setattr(kernels.timeit, "timeit", lambda *_, **__: 1.0)


@pytest.mark.parametrize("is_packed", [False, True])
def test_bfloat16_scores_close_decisions_again_in_float32(monkeypatch, is_packed):
    if is_packed:
        _always_swap_kernels(monkeypatch)
    exact = {s.item_id: s.margin for s in scorer_and_reference("llama")[0].score(TASKS).scores if s.condition == "none"}
    cut = np.mean(sorted(map(abs, exact.values()))[1:3])
    monkeypatch.setattr(scorer_module, "NEAR_ZERO", cut)
    fast = scorer_and_reference("llama", dtype="bfloat16")[0].score([task._replace(variants=[PLAIN]) for task in TASKS])
    assert len(fast.scores) == len(TASKS)
    for score in fast.scores:
        assert (abs(score.margin - exact[score.item_id]) < 1e-4) == (abs(exact[score.item_id]) < cut)
        assert score.margin == pytest.approx(exact[score.item_id], abs=1)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ("gpt2", {"_PackedLinear"}),
        ("llama", {"_PackedLinear", "_GatedFeedForward", "_RootMeanSquareNorm"}),
        # Its feed-forward layer has Llama's names, and another activation.
        ("gemma2", {"_PackedLinear"}),
        # It multiplies by one layer's weights without calling the layer.
        ("mamba", {"_PackedLinear", "_RootMeanSquareNorm"}),
    ],
)
def test_faster_layers_change_no_score(architecture, expected, monkeypatch):
    _always_swap_kernels(monkeypatch)
    scorer, reference = scorer_and_reference(architecture)
    kinds = {type(module) for module in scorer.engine.architecture.model.modules()}
    assert {kind.__name__ for kind in kinds if kind.__module__ == kernels.__name__} == expected
    variants = VARIANTS if architecture != "mamba" else [PLAIN]
    assert_equals_slow(scorer, reference, [task._replace(variants=variants) for task in TASKS])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("architecture", MASKABLE)
def test_a_gpu_gives_the_scores_of_the_cpu(architecture):
    assert_equals_slow(*scorer_and_reference(architecture, "sdpa", device="cuda", dtype="float32"), TASKS)
    fast, reference = scorer_and_reference(architecture, "sdpa", device="cuda", dtype="bfloat16")
    for score in fast.score([task._replace(variants=[PLAIN]) for task in TASKS]).scores:
        assert score.margin == pytest.approx(reference.margin(TASKS[score.item_id]), abs=1)
