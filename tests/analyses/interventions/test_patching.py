import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from tokenizers import Tokenizer

from agreebase import AgreebaseError
from agreebase.analyses import intervene
from agreebase.analyses.interventions.erasure import fit_leace
from agreebase.analyses.interventions.erasure_check import readability
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.arrays import Ragged
from agreebase.ingest.models.kernels import _OneDnnLinear
from agreebase.ingest.scoring.batches import Donors, Patch
from agreebase.ingest.scoring.scorer import Scorer
from agreebase.reports.cause_findings import erasure_verdict

from support import slow, slow_masked
from support.causal import backend_and_reference
from support.tasks import Variant, batch_of, stored_task, task_of

EXAMPLE = Path(__file__).parents[3] / "examples/attraction/stimuli.csv"


def twins_of(warehouse):
    return warehouse.query(
        "select one.text, other.text from (from items join sentences using (sentence_id)) as one "
        "join (from items join sentences using (sentence_id)) as other on one.twin_id = other.item_id "
        "where other.twin_id = one.item_id and one.item_id < other.item_id order by one.item_id"
    ).rows()


def test_generated_twins_differ_only_in_what_agrees(warehouse):
    add(warehouse, generate("twins.conllu", 200, twins=True))
    add(warehouse, generate("alone.conllu", 40))
    assert len(twins_of(warehouse)) == 100
    changed = warehouse.query(
        "select own.upos, own.role, own.lemma = other.lemma and own.number != other.number as is_inflected "
        "from items join item_tokens as own using (item_id) join item_tokens as other "
        "on other.item_id = twin_id and own.position = other.position where own.feats != other.feats"
    )
    assert changed["is_inflected"].all()
    assert set(changed.filter(pl.col("role").is_null())["upos"]) == {"DET", "ADJ", "AUX"}


@pytest.mark.parametrize("is_marked", [True, False])
def test_in_a_frame_the_twin_keeps_the_other_noun(warehouse, is_marked):
    rows = (
        pl.read_csv(EXAMPLE)
        .head(8)
        .filter((pl.col("frame") == 1) | (pl.col("attractor") == "match"))
    )
    if not is_marked:
        rows = rows.with_columns(pl.col("sentence").str.replace_all(r"\[|\]|:attractor", ""))
    add(warehouse, rows)
    assert twins_of(warehouse) == []
    add(warehouse, rows, within="frame")
    assert [
        [re.findall(r"ladders?|sheds?", text) for text in pair] for pair in twins_of(warehouse)
    ] == [
        [["ladder", "shed"], ["ladders", "shed"]],
        [["ladder", "sheds"], ["ladders", "sheds"]],
    ]


def patched_margin(reference, item, donor, words, layer, direction=None):
    """With plain hooks. `words` pairs the item's positions with the donor's. Also, the margin after the donor."""
    is_masked, margins = isinstance(reference, slow_masked.SlowMasked), np.zeros(2)
    (start, end), (donor_start, donor_end) = (own.spans[own.target[0] - 1] for own in (item, donor))
    block = reference.blocks[min(layer, len(reference.blocks) - 1)]

    def run(ids, change):
        def before(_block, args):
            return change(args[0]), *args[1:]

        if layer == len(reference.blocks):
            hook = block.register_forward_hook(lambda _block, _args, output: change(output))
        else:
            hook = block.register_forward_pre_hook(before)
        with hook, torch.no_grad():
            return reference.model(torch.tensor([ids])).logits[0].log_softmax(-1)

    def read(task, first, last, form):
        text = task.text[:first] + form + task.text[last:] * is_masked
        spans = [
            [edge + (len(form) - last + first) * (edge >= last) for edge in span]
            for span in task.spans
        ]
        spans[task.target[0] - 1] = [first - 1, first + len(form)]
        ids, offsets, *_ = (
            reference._encode(text, first, first + len(form))
            if is_masked
            else reference._encode(text)
        )
        places = [reference._overlapping(offsets, [span]) for span in spans]
        return ids, places, places[task.target[0] - 1]

    for sign, form in ((1, item.text[start:end]), (-1, item.wrong_form)):
        (ids, places, own), (lent_ids, lent_places, lent) = (
            read(item, start, end, form),
            read(donor, donor_start, donor_end, form),
        )
        for n in range(len(own)) if is_masked else [None]:
            kept = []

            def patch(states, kept=kept, places=places, lent_places=lent_places):
                changed = states.clone()
                for position, other in words:
                    for back, place in enumerate(reversed(places[position - 1]), 1):
                        given = kept[0][
                            0, lent_places[other - 1][-min(back, len(lent_places[other - 1]))]
                        ]
                        along = (
                            given - states[0, place]
                            if direction is None
                            else (given - states[0, place]) @ direction * direction
                        )
                        changed[0, place] = states[0, place] + along
                return changed

            for which, pieces, form_places, change in (
                (1, lent_ids, lent, lambda states, kept=kept: kept.append(states) or states),
                (0, ids, own, patch),
            ):
                if is_masked:
                    masked = [
                        reference.tokenizer.mask_token_id if at in form_places[n:] else piece
                        for at, piece in enumerate(pieces)
                    ]
                    margins[which] += sign * float(
                        run(masked, change)[form_places[n], pieces[form_places[n]]]
                    )
                else:
                    logp = run(pieces, change)
                    margins[which] += sign * float(
                        sum(logp[at - 1, pieces[at]] for at in form_places)
                        + logp[-1, reference.ends].logsumexp(0)
                    )
    return margins


@pytest.mark.parametrize(
    ("architecture", "tokenizer"),
    [
        ("gpt2", "bytes"),
        pytest.param("llama", "bytes", marks=pytest.mark.thorough),
        ("bert", "wordpiece"),
    ],
)
def test_stored_patches_equal_plain_hooks(warehouse, model_folder, architecture, tokenizer):
    add(warehouse, generate("twins.conllu", 12, twins=True))
    with warehouse.write() as connection:
        connection.execute("update items set twin_id = null where item_id > 6")
    folder, options = (
        model_folder(architecture, tokenizer),
        {"pll": "none"} if architecture == "bert" else {},
    )
    ingest(warehouse, folder, conditions="none", layers="none", **options)
    assert intervene(warehouse, "patch", shard_size=40)["patch"][0].n_scores
    reference = (slow_masked.SlowMasked if architecture == "bert" else slow.Slow).load(folder)
    roles = warehouse.query(
        "select item_id, role, position from item_tokens where role is not null"
    )
    rows = warehouse.query(
        "select interventions.*, role, items.twin_id, donor.value as donor_value from interventions "
        "join item_tokens using (item_id, position) join items using (item_id) "
        "join items as donor on donor.item_id = donor_id order by hash(item_id, intervention)"
    )
    assert ((rows["value"] == rows["donor_value"]) == (rows["method"] == "same_value")).all()
    assert (rows["twin_id"].is_not_null() == (rows["donor_kind"] == "twin")).all()
    assert (
        rows.group_by("item_id")
        .agg(pl.col("donor_margin").round(2).n_unique())["donor_margin"]
        .max()
        == 1
    )
    is_twin = pl.col("donor_id") == pl.col("twin_id")
    with warehouse.unchanging():
        tasks = {item_id: stored_task(warehouse, item_id) for item_id in range(1, 13)}
    for row in rows.filter(is_twin | pl.col("role").is_not_null()).head(40).to_dicts():
        other = (
            row["position"]
            if row["donor_id"] == row["twin_id"]
            else roles.filter(item_id=row["donor_id"], role=row["role"])["position"].item()
        )
        margin, after = patched_margin(
            reference,
            tasks[row["item_id"]],
            tasks[row["donor_id"]],
            [(row["position"], other)],
            row["first_layer"],
        )
        assert row["margin"] == pytest.approx(margin, abs=5e-4), row
        if row["method"] == "other_value":
            assert row["donor_margin"] == pytest.approx(after, abs=5e-4)

    by_item = rows.filter(role="controller", first_layer=1, method="other_value", donor_kind="twin")
    expected = (
        by_item["effect"].mean() / (by_item["donor_margin"] - by_item["baseline_margin"]).mean()
    )
    found = warehouse.query("swap_effects").filter(
        slot="controller", layer=1, method="other_value", donor_kind="twin"
    )
    assert (found["mean_effect"] / found["donor_effect"]).item() == pytest.approx(expected)
    assert intervene(warehouse, "patch")["patch"][0].n_scores == 0


def test_patching_all_before_the_target_at_layer_0_gives_minus_the_twins_margin(warehouse):
    add(warehouse, generate("twins.conllu", 60, twins=True))
    ingest(warehouse, conditions="none", layers="none")
    intervene(warehouse, "patch", where="true", layer=0)
    rows = warehouse.query(
        "select own.margin, -twin.margin, donor_margin, recovery from interventions as own "
        "join unmasked as twin on twin.item_id = donor_id where method = 'other_value'"
    ).to_numpy()
    assert rows[:, 2] == pytest.approx(rows[:, 1], abs=1e-4)
    # The others have words of unequal numbers of pieces.
    is_whole = np.isclose(rows[:, 0], rows[:, 1], atol=1e-4)
    tokenizer = Tokenizer.from_file(
        str(Path(__file__).parents[3] / "ingest/models/french-small/tokenizer.json")
    )
    lengths = [[len(tokenizer.encode(text)) for text in pair] for pair in twins_of(warehouse)]
    assert is_whole.sum() >= 2 * sum(one == other for one, other in lengths) > 20
    assert rows[is_whole, 3] == pytest.approx(1, abs=1e-3)


def test_patching_with_itself_or_after_the_target_changes_nothing():
    backend, reference = backend_and_reference("llama", "sdpa")
    direction = torch.nn.functional.normalize(torch.ones(backend.facts.width), dim=0)
    variants = [
        Variant(str(n), words, edit=edit)
        for n, (words, edit) in enumerate(
            [
                ([1, 2, 3, 4, 5], Patch(1, 1)),
                ([7, 8], Patch(1)),
                ([2], Patch(1, 0, direction.numpy())),
            ]
        )
    ]
    item = task_of("Les amis que j'ai {vus|vu} sont là.", variants=variants)
    donor = task_of("Un chien que j'ai {vus|vu} est parti.")
    donors = Donors(
        np.array([0, 0]),
        np.array([0, 1]),
        batch_of([donor, item]).items,
        Ragged.of([range(1, 10)] * 2),
    )
    scores = Scorer(backend).score(replace(batch_of([item]), donors=donors)).scores
    assert scores.margin[:2] == pytest.approx([reference.margin(item)] * 2, abs=1e-4)
    assert scores.margin[2] == pytest.approx(
        patched_margin(reference, item, donor, [(2, 2)], 1, direction)[0], abs=1e-4
    )
    assert abs(scores.margin[2] - scores.margin[0]) > 1e-3


class Summing(torch.nn.Module):
    def forward(self, states):
        return states.cumsum(1)


class Planted(torch.nn.Module):
    """It reads the number along one direction. The nouns also differ widely along all the others."""

    def __init__(self, words, direction):
        super().__init__()
        self.embedding, self.head = (
            torch.nn.Embedding(len(words), 16),
            torch.nn.Linear(16, len(words), bias=False),
        )
        self.blocks = torch.nn.ModuleList([Summing()])
        noise = 0.7 * torch.randn(len(words), 16, generator=torch.Generator().manual_seed(0))
        signs = torch.tensor(
            [float(word.startswith("many")) - float(word.startswith("one")) for word in words]
        )
        self.embedding.weight.data = (
            noise - (noise @ direction)[:, None] * direction + signs[:, None] * direction
        )
        self.head.weight.data.zero_()[words.index("are")] = 3 * direction

    def forward(self, ids):
        return self.head(self.blocks[0](self.embedding(ids)))


def plant_a_direction(warehouse, hook=lambda *_: None):
    """Returns the model of a new run, and its direction."""
    kinds = (("one", "is|are", "sg"), ("many", "are|is", "pl"))
    rows = [
        (f"the [{kind}{frame}] here {{{forms}}}", value, frame)
        for frame in range(150)
        for kind, forms, value in kinds
    ]
    add(
        warehouse,
        pl.DataFrame(rows, ["sentence", "value", "frame"], orient="row"),
        within="frame",
        language="en",
    )
    words = [
        "<eos>",
        "<unk>",
        "the",
        "here",
        "is",
        "are",
        *(f"{kind}{n}" for n in range(150) for kind in ("one", "many")),
    ]
    direction = torch.nn.functional.normalize(torch.arange(16.0) % 3 - 1, dim=0)
    model = Planted(words, direction)
    model.blocks[0].register_forward_hook(hook)
    ingest(warehouse, model, vocabulary=words, layers="none")
    return model, direction


def test_a_direction_that_is_not_finite_is_never_stored(warehouse):
    def spoil_gradient(_module, _inputs, states):
        if states.requires_grad:
            states.register_hook(lambda gradient: gradient * torch.nan)

    model, _ = plant_a_direction(warehouse, spoil_gradient)
    with pytest.raises(AgreebaseError, match="not a number"):
        intervene(warehouse, "direction", model=model, layer=0)
    assert warehouse.query("from agreebase_directions")["direction"].explode().is_finite().all()


def test_each_way_finds_a_planted_direction_and_the_controls_do_not(warehouse):
    model, direction = plant_a_direction(warehouse)
    intervene(warehouse, "direction", model=model, layer=0)
    cosines = {
        row["method"]: abs(direction.numpy() @ row["direction"])
        for row in warehouse.query("directions").to_dicts()
    }
    flips = dict(warehouse.query("select method, flips from swap_effects").rows())
    for method in ("mean_difference", "probe", "das"):
        assert cosines[method] > 0.9
        assert flips[method] > 0.9
    assert flips["whole_state"] == 1
    assert max(flips["random_direction"], flips["das_arbitrary"]) < 0.4
    tested = warehouse.query(
        "select count(distinct item_id), bool_and(donor_id in (select item_id from interventions)) from interventions"
    )
    assert 30 < tested.item(0, 0) < 90 and tested.item(0, 1)
    assert intervene(warehouse, "direction", model=model, layer=0)["direction"][0].n_scores == 0


def test_a_packed_layer_passes_the_gradient_of_the_plain_one():
    weight, states = torch.randn(48, 32), torch.randn(5, 32, requires_grad=True)
    _OneDnnLinear(weight, torch.ones(48), torch.float32)(states).sum().backward()
    assert states.grad[0].numpy() == pytest.approx(weight.sum(0).numpy(), abs=1e-4)


@pytest.mark.parametrize(("n_fitted", "verdict"), [(20_000, "worked"), (60, "failed")])
def test_an_eraser_that_was_fitted_on_few_words_is_found_out(n_fitted, verdict):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=n_fitted + 1000)
    vectors = (random.normal(size=(len(labels), 100)) + 0.25 * labels[:, None]).astype(np.float32)
    edit, unseen = fit_leace(vectors[1000:], labels[1000:], 0), vectors[:1000]
    before, after = (
        readability(own, labels[:1000], np.arange(1000)) for own in (unseen, edit.applied(unseen))
    )
    row = dict(zip(("probe_after", "probe_after_low", "probe_after_high"), after, strict=True))
    assert verdict in erasure_verdict(
        row | {"probe_before": before[0], "probe_chance": 0.5, "first_layer": 1}
    )


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("architecture", "dtype"),
    [
        ("llama", "bfloat16"),
        ("bert", "float32"),
        ("bert", "bfloat16"),
        ("mamba", "float32"),
        ("bloom", "float32"),
    ],
)
def test_other_models_and_precisions_are_patched_and_trained_through(
    warehouse, model_folder, architecture, dtype
):
    add(warehouse, generate("twins.conllu", 60, twins=True))
    ingest(warehouse, model_folder(architecture), conditions="none", layers="none", dtype=dtype)
    intervene(warehouse, ["patch", "direction"], limit=6)
    effects = dict(
        warehouse.query("select method, avg(effect) from interventions group by all").rows()
    )
    assert effects["das"] < effects["random_direction"]
    gaps = warehouse.query(
        "select abs(donor_margin + twin.margin) from interventions join unmasked as twin on twin.item_id = donor_id "
        "where method = 'other_value'"
    )
    assert gaps.to_series().max() < (1e-3 if dtype == "float32" else 0.5)
