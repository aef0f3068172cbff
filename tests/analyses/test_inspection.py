"""Attention and the logit lens, against plain passes of the same models."""

import re
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from scipy import stats

from agreebase.analyses import inspect
from agreebase.ingest import add, generate, ingest
from agreebase.ingest.jobs.coordinator import Coordinator
from agreebase.ingest.scoring import inspection
from agreebase.removal import remove_dataset, remove_run
from agreebase.reports import page
from agreebase.reports.sections.inspection import SECTION

from support import li_et_al, tiny
from support.diagnostics import Listener, refused
from support.own_models import Recurrent
from support.storage import in_duckdb

PLAIN = {"layers": "none", "conditions": "none"}
BOTH = ["attention", "lens"]
STIMULI = [
    "Les [amis] que mon père a {rencontrés|rencontrée} sont partis",
    "Une [maison] de juges {était|avait} isolée",
    "Les vieux [paquets] de linge {sont|ont} là",
    "Les [lettres] {xyz|zyx} là",
]
READOUTS = {
    "gpt2": lambda model: torch.nn.Sequential(model.transformer.ln_f, model.lm_head),
    "llama": lambda model: torch.nn.Sequential(model.model.norm, model.lm_head),
    "gpt_neox": lambda model: torch.nn.Sequential(
        model.gpt_neox.final_layer_norm, model.get_output_embeddings()
    ),
    "bert": lambda model: model.cls,
}


def add_stimuli(warehouse, sentences=STIMULI):
    Path("mine.csv").write_text("\n".join(["sentence", *sentences]), "utf-8")
    add(warehouse, "mine.csv", language="fr")


class Slow:
    """Reads one form of one item, whose words are parted by spaces, in a pass of its own."""

    def __init__(self, folder, architecture, start_token="auto", leading_space=False, context=None):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.model = tiny.model(architecture, len(self.tokenizer))
        self.architecture = architecture
        self.is_masked = architecture in tiny.MASKED
        self.sees_suffix = self.is_masked and context != "prefix"
        self.start = [1] if start_token == "auto" else []
        self.lead = " " if leading_space else ""

    def spell(self, item, form):
        """Return the pieces, the position of each one's word, and the places of the form's."""
        words = item["text"].split()
        target = item["target_position"]
        read = [*words[: target - 1], form, *(words[target:] if self.sees_suffix else [])]
        ids = list(self.start)
        positions = [0] * len(ids)
        for position, word in enumerate(read, 1):
            space = self.lead if position == 1 else " "
            pieces = self.tokenizer(space + word, add_special_tokens=False).input_ids
            ids += pieces
            positions += [position] * len(pieces)
        if self.is_masked:
            ids.append(2)
            positions.append(len(words) + 1)
        return ids, positions, [place for place, at in enumerate(positions) if at == target]

    def masked(self, ids, places):
        mask = self.tokenizer.mask_token_id
        return [mask if place in places else piece for place, piece in enumerate(ids)]

    @torch.no_grad()
    def attention(self, item, query):
        """Return rows of layer, head, position, weight and entropy."""
        form = item["wrong_form" if query == "wrong" else "correct_form"]
        ids, positions, places = self.spell(item, form)
        place = places[-1]
        if query == "prediction":
            place = places[0] if self.is_masked else places[0] - 1
            ids = self.masked(ids, places) if self.is_masked else ids[: place + 1]
        rows = []
        output = self.model(torch.tensor([ids]), output_attentions=True)
        for layer, of_block in enumerate(output.attentions, 1):
            for head, weights in enumerate(of_block[0, :, place].tolist(), 1):
                by_word = Counter()
                for position, weight in zip(positions, weights, strict=False):
                    by_word[position] += weight
                entropy = stats.entropy(weights, base=2)
                rows += [(layer, head, at, weight, entropy) for at, weight in by_word.items()]
        return rows

    @torch.no_grad()
    def logp_by_layer(self, item, form):
        ids, _, places = self.spell(item, form)
        total = 0
        for number, place in enumerate(places):
            read = self.masked(ids, places[number:]) if self.is_masked else ids
            output = self.model(torch.tensor([read]), output_hidden_states=True)
            # The last of the hidden states has been through the final norm already.
            readout = READOUTS[self.architecture](self.model)
            logits = torch.cat([*map(readout, output.hidden_states[:-1]), output.logits])
            total += logits[:, place if self.is_masked else place - 1].log_softmax(-1)[
                :, ids[place]
            ]
        return total.numpy()


def assert_last_layer_is_the_score(warehouse):
    rows = warehouse.query(
        "select lens.margin, target_margin from lens join unmasked using (run, item_id) "
        "join runs using (run) where layer = n_layers"
    )
    assert len(rows)
    np.testing.assert_allclose(rows["margin"], rows["target_margin"], atol=1e-3)


@pytest.mark.parametrize(
    ("architecture", "conventions"),
    [
        ("gpt2", {"start_token": "none", "leading_space": True}),
        ("llama", {}),
        ("gpt_neox", {}),
        ("bert", {}),
        pytest.param("bert", {"context": "prefix"}, marks=pytest.mark.thorough),
    ],
)
def test_both_equal_plain_passes(warehouse, model_folder, architecture, conventions):
    add_stimuli(warehouse)
    folder = model_folder(architecture)
    ingest(warehouse, folder, **conventions, **PLAIN)
    inspect(warehouse, BOTH, shard_size=3)
    slow = Slow(folder, architecture, **conventions)
    items = warehouse.query("from unmasked where is_target_fair").to_dicts()
    assert len(items) > 1
    assert max(item["n_pieces_correct"] for item in items) > 1
    attention = warehouse.query("from attention order by layer, head, position")
    lens = warehouse.query("from lens order by layer")
    for item in items:
        for query in ("prediction", "target", "wrong"):
            rows = attention.filter(item_id=item["item_id"], query=query)
            found = rows.select("layer", "head", "position", "weight", "entropy").to_numpy()
            np.testing.assert_allclose(found, slow.attention(item, query), atol=1e-4)
        correct = slow.logp_by_layer(item, item["correct_form"])
        wrong = slow.logp_by_layer(item, item["wrong_form"])
        found = lens.filter(item_id=item["item_id"])["piece_margin"]
        np.testing.assert_allclose(found, correct - wrong, atol=1e-3)
    assert_last_layer_is_the_score(warehouse)


@pytest.mark.thorough
@pytest.mark.parametrize("architecture", [*tiny.CONFIGS, *tiny.MASKED])
def test_each_architecture_is_read_or_refused(warehouse, model_folder, architecture):
    add_stimuli(warehouse)
    ingest(warehouse, model_folder(architecture), **PLAIN)
    inspect(warehouse, "lens")
    assert_last_layer_is_the_score(warehouse)
    if architecture in ("mamba", "qwen3_next", "convbert"):
        with refused("cannot-inspect"):
            inspect(warehouse, "attention")
        return
    inspect(warehouse, "attention")
    sums = warehouse.query("select sum(weight) from attention group by item_id, query, layer, head")
    np.testing.assert_allclose(sums.to_series(), 1, atol=1e-4)


@pytest.mark.thorough
@torch.no_grad()
def test_li_et_als_model_is_read_and_a_recurrent_one_is_refused(warehouse, tmp_path):
    add_stimuli(warehouse, ["Les [amis] que mon père a {rencontrés|rencontré} ."])
    words = ["<eos>", "<unk>", "amis", "que", "rencontrés", "rencontré"]
    recurrent = Recurrent()
    words += map(str, range(recurrent.encoder.num_embeddings - len(words)))
    ingest(warehouse, recurrent, vocabulary=words, run="lstm", **PLAIN)
    for analysis in BOTH:
        with refused("cannot-inspect"):
            inspect(warehouse, analysis, model=recurrent)

    li_et_al.checkpoint(tmp_path / "model", is_tied=False)
    ingest(warehouse, tmp_path / "model", run="li", **PLAIN)
    used = []
    attend = torch.nn.functional.scaled_dot_product_attention

    def spy(query, key, value, mask, **options):
        """With the identity for its values, attention gives its weights."""
        identity = torch.eye(key.shape[2]).expand(*key.shape[:2], -1, -1)
        used.append(attend(query, key, identity, mask, **options))
        return attend(query, key, value, mask, **options)

    with mock.patch("torch.nn.functional.scaled_dot_product_attention", spy):
        inspect(warehouse, "attention", runs="li")
    found = warehouse.query(
        "select weight from attention where query = 'prediction' order by layer, head, position"
    )
    expected = torch.stack(used[-3:])[:, 0, :, 6, :7]
    np.testing.assert_allclose(found["weight"], expected.flatten(), atol=1e-5)
    inspect(warehouse, "lens", runs="li")
    assert_last_layer_is_the_score(warehouse)


@pytest.mark.thorough
def test_a_stopped_job_resumes_and_removal_leaves_nothing(filled, model_folder, cli):
    ingest(filled, model_folder(), run="one", **PLAIN)
    with mock.patch("shutil.disk_usage", return_value=mock.Mock(free=100)), refused("no-space"):
        inspect(filled, BOTH)
    stopping = mock.patch.object(Coordinator, "_commit_if_due", side_effect=KeyboardInterrupt)
    with stopping, pytest.raises(KeyboardInterrupt):
        inspect(filled, "attention", limit=10, shard_size=4)
    listener = Listener()
    added = inspect(filled, BOTH, limit=10, progress=listener)
    assert [added[name][0].n_items for name in BOTH] == [6, 10]
    assert listener.codes == ["attention-space"]
    assert "attention: one on small (object-participle, number): 2 new items" in (
        cli("inspect", "attention", "--limit", 12).stdout
    )
    assert in_duckdb("select count(*) from head_attention") == [(12 * 3 * 3 * 4,)]
    assert filled.query("coverage")["inspections"].to_list() == ["attention,lens"]
    assert "pooled-queries" in cli("sql", "select avg(weight) from attention").codes

    by_words = filled.query(
        "select sum(weight) filter (attention.role = 'controller'), "
        "sum(weight) filter (attention.is_attractor), "
        "sum(weight) filter (attention.role = 'relativizer'), "
        "bool_and((attention.role, attention.is_attractor) "
        "is not distinct from (item_tokens.role, item_tokens.is_attractor)) "
        "from attention join item_tokens using (item_id, position)"
    ).row(0)
    by_heads = filled.query(
        "select sum(on_controller), sum(on_attractors), sum(on_relativizer), true "
        "from head_attention"
    ).row(0)
    assert by_heads == pytest.approx(by_words)

    ingest(filled, model_folder("gpt2"), run="two", limit=2, **PLAIN)
    inspect(filled, BOTH, runs="two")
    runs = "select run from agreebase_attention union select run from agreebase_lens"
    remove_run(filled, "one")
    assert filled.query(runs).rows() == [("two",)]
    remove_dataset(filled, "small")
    assert filled.query(runs).is_empty()


def test_passes_shrink_when_memory_runs_out(warehouse, model_folder):
    add_stimuli(warehouse)
    ingest(warehouse, model_folder(), **PLAIN)
    plain = inspection.attention_weights

    def cramped(model, ids):
        if len(ids) > 1:
            raise torch.OutOfMemoryError("out of memory")
        return plain(model, ids)

    with mock.patch.object(inspection, "attention_weights", cramped):
        [added] = inspect(warehouse, "attention")["attention"]
    assert added.n_items == warehouse.query("select count(distinct item_id) from attention").item()
    assert added.n_items == len(STIMULI)


def test_the_named_queries_and_the_report_find_what_is_planted(warehouse, model_folder):
    """Head 2.3 attends to the controller, and less with an attractor. The lens has a bias towards
    the plural throughout, knows the form from layer 2, and is bent by attractors in layer 3."""
    add(warehouse, generate("a.conllu", 80))
    ingest(warehouse, model_folder(), run="r", **PLAIN)
    noise = "(hash(item_id, layer, {}) % 1000 / 1000 - 0.5)"
    in_duckdb(
        "insert into agreebase_lens select 'r', item_id, layer, "
        f"if(value = 'Plur', 5, -5) + 3 * (layer >= 2)::int + {noise.format(0)} "
        "- (layer = 3 and n_attractors > 0)::int as margin, margin "
        "from items, range(4) as layers (layer);"
        "insert into agreebase_attention select 'r', item_id, 'prediction', layer, head, 1, null, "
        "list_resize(list_resize([]::float[], controller_position - 1, 0) || [0.02 * "
        f"{noise.format('head')} + if((layer, head) = (2, 3), 0.8 - 0.3 * (n_attractors > 0)::int, "
        "0.05)], 50, 0), null from items, range(1, 4) as l (layer), range(1, 5) as h (head)"
    )
    items = warehouse.query("from lens where layer = 3 and not is_repeat")
    by_value = [part["margin"].to_numpy() for part in items.partition_by("value")]
    last = warehouse.query("lens_by_layer").filter(layer=3).partition_by("attractors", as_dict=True)
    overall = last["all",].row(0, named=True)
    assert overall["n"] == len(items) == sum(last[level,]["n"][0] for level in ("0", "1", "2+"))
    assert overall["mean_margin"] == pytest.approx(np.mean([part.mean() for part in by_value]))
    error = np.sqrt(sum(stats.sem(part) ** 2 for part in by_value)) / 2
    reach = stats.t.ppf(0.975, min(map(len, by_value)) - 1) * error
    assert overall["margin_high"] - overall["mean_margin"] == pytest.approx(reach, rel=1e-3)
    assert overall["balanced_accuracy"] == pytest.approx(0.5)
    assert last["0",]["effect"][0] is None
    for level in ("all", "1"):
        assert last[level,]["effect"][0] == pytest.approx(-1, abs=0.2)

    heads = warehouse.query("attention_by_head").filter(measure="controller")
    for head in heads.to_dicts():
        planted = -0.3 if (head["layer"], head["head"]) == (2, 3) else 0
        assert head["effect"] == pytest.approx(planted, abs=0.01)
        assert head["even_weight"] == pytest.approx(1 / 50)

    with mock.patch.object(page, "SECTIONS", [SECTION]):
        text = page.write_report(warehouse).path.read_text()
    assert "head 2.3 attends most to the controller" in text
    assert re.search(r"With an attractor, that differs by -(29|30)\.\d points", text)
    assert "clearly ahead from layer 2 on" in text
    assert "clearly lower only at the last layer" in text
