"""Our scores beside published ones, in the folder `published` of the real data. Prints the tables of the manual."""

import argparse
import ast
import re
from pathlib import Path

import polars as pl
from transformers import AutoModelForCausalLM, AutoTokenizer

from agreebase import Warehouse
from agreebase.progress import Console
from agreebase.ingest import add, ingest
from agreebase.ingest.models.spec import ModelSpec

MODELS = {
    "bert-base-cased": "google-bert/bert-base-cased",
    "roberta-base": "FacebookAI/roberta-base",
}
PLAIN = {"layers": "none", "conditions": "none", "progress": Console()}


def goldberg(warehouse, data, limit=None):
    """For each pair that he scored: his difference of logits, our margin, and whether the texts are the same."""
    add(warehouse, data / "pairs/gulordava/generated.tab", dataset="gulordava")
    run = ingest(
        warehouse,
        "google-bert/bert-base-uncased",
        datasets="gulordava",
        limit=limit,
        pll="none",
        **PLAIN,
    ).run
    ours = warehouse.query(
        "select ordinal, predictions.text, target_margin as ours from predictions join sentences using (sentence_id) "
        "where run = ? and predictions.dataset = 'gulordava' and condition = 'none'",
        [run],
    )
    lines = (data / "published/goldberg/gulordava_results_base.txt").read_text().splitlines()[1:]
    his = [
        (
            ordinal,
            float(cells[3]) - float(cells[5]),
            ast.literal_eval(cells[6]).decode().replace("***mask***", cells[2]),
        )
        for ordinal, cells in enumerate((line.split("\t") for line in lines), 1)
        if len(cells) == 7
    ]
    both = pl.DataFrame(his, ["ordinal", "published", "his_text"], orient="row").join(
        ours, on="ordinal"
    )
    is_same = [
        _words(own) == _words(other) for own, other in both.select("text", "his_text").rows()
    ]
    return both.with_columns(is_same=pl.Series(is_same))


def _words(text):
    """As BERT cuts them, for which a space beside punctuation changes nothing."""
    return re.findall(r"\w+|\S", text.lower())


def kauf_and_ivanova(warehouse, data, model, pll, limit=None):
    """For each sentence: their pseudo-log-likelihood, and ours."""
    suffix = {"word-l2r": "AdjustedPLL_l2r", "original": "OriginalPLL"}[pll]
    dataset = f"{model}_EventsAdapt_{suffix}"
    add(warehouse, data / f"published/kauf-ivanova/{dataset}.csv", format="sentences")
    run = ingest(warehouse, MODELS[model], datasets=dataset, pll=pll, limit=limit, **PLAIN).run
    return warehouse.query(
        "select any_value(extra['PLL score'])::double as published, -sum(surprisal) * ln(2) as ours "
        "from word_scores join sentences using (sentence_id, dataset) where run = ? and dataset = ? "
        "group by sentence_id",
        [run, dataset],
    )


def sap(warehouse, data, *, with_space):
    """For each word: SAP's surprisal in bits, and ours. SAP puts a space before the first word."""
    columns = "sentence=Sentence,region=disambPosition,id=item"
    add(warehouse, data / "pairs/sap/items_Agreement.pivot.csv", dataset="sap", columns=columns)
    model, own = "openai-community/gpt2", {}
    if with_space:
        folder = ModelSpec(model).find().model.folder
        own = {
            "run": "gpt2-space",
            "tokenizer": AutoTokenizer.from_pretrained(folder, add_prefix_space=True),
        }
        model = AutoModelForCausalLM.from_pretrained(folder)
    run = ingest(warehouse, model, datasets="sap", **own, **PLAIN).run
    ours = warehouse.query(
        "select text, extra['condition'] as condition, position::bigint as position, in_region, surprisal as ours "
        "from word_scores join sentences using (sentence_id, dataset) where run = ? and dataset = 'sap'",
        [run],
    )
    theirs = pl.read_csv(data / "published/sap/items_Agreement.gpt2.csv").select(
        text="Sentence", position=pl.col("word_pos") + 1, published="sum_surprisal_base2"
    )
    return theirs.join(ours, on=["text", "position"])


def blimp(warehouse, data, model, **options):
    datasets = [own.dataset for own in add(warehouse, sorted(data.glob("pairs/blimp/*.jsonl")))]
    run = ingest(warehouse, model, datasets=datasets, **PLAIN, **options).run
    sql = "select run, dataset, avg(is_sentence_correct::integer), avg((target_margin > 0)::integer) from predictions"
    return warehouse.query(
        f"{sql} where run = ? and list_contains(?, dataset) group by all order by all",
        [run, datasets],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--only", choices=["goldberg", "sentences", "sap", "blimp"], action="append"
    )
    parser.add_argument("--dtype", default="auto", help="For BLiMP.")
    parser.add_argument("--db", default="published.duckdb")
    arguments = parser.parse_args()
    warehouse, data, parts = Warehouse(arguments.db, create=True), arguments.data, arguments.only
    pl.Config.set_tbl_rows(50)
    gap = (pl.col("ours") - pl.col("published")).abs()
    settings = [(model, pll) for pll in ("word-l2r", "original") for model in MODELS]
    if not parts or "goldberg" in parts:
        rows = goldberg(warehouse, data)
        print(
            rows.group_by("is_same").agg(
                pl.len(), (pl.col("ours", "published") > 0).sum(), gap=gap.max()
            )
        )
    for model, pll in settings if not parts or "sentences" in parts else ():
        print(
            model,
            pll,
            kauf_and_ivanova(warehouse, data, model, pll).select(pl.len(), gap=gap.max()),
        )
    for with_space in (False, True) if not parts or "sap" in parts else ():
        rows = sap(warehouse, data, with_space=with_space)
        print(
            rows.group_by(is_first=pl.col("position") == 1).agg(
                pl.len(), mean=gap.mean(), most=gap.max()
            )
        )
        print(rows.filter("in_region").group_by("condition").agg(pl.mean("ours", "published")))
    if not parts or "blimp" in parts:
        print(blimp(warehouse, data, "openai-community/gpt2", dtype=arguments.dtype))
        for model, pll in settings:
            print(blimp(warehouse, data, MODELS[model], pll=pll, dtype=arguments.dtype))
