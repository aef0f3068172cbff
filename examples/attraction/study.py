"""Agreement attraction in three English models, from stimuli.csv to a figure and a table.

python study.py [MODEL...]
"""

import sys
from pathlib import Path

import polars as pl

from agreebase import Warehouse
from agreebase.analyses import contrast
from agreebase.ingest import add, ingest
from agreebase.reports import contrast_chart

MODELS = sys.argv[1:] or [
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M",
]

# Each of 32 frames comes in four versions: a singular or a plural subject, and a nearer noun
# that matches it or not.
stimuli = pl.read_csv(Path(__file__).with_name("stimuli.csv"))

warehouse = Warehouse("attraction.duckdb", create=True)
add(warehouse, stimuli, factors=["attractor", "number"], within="frame", phenomenon="subject-verb")
for model in MODELS:
    ingest(warehouse, model, layers="none", conditions=["none", "mask_attractors"])

# What does a mismatching noun cost each model, and does that depend on the subject's number?
effects = contrast(warehouse)
effects.write_csv("effects.csv")
contrast_chart(effects).save("attraction.svg")
print(effects.filter(term="attractor").select("run", "estimate", "ci_low", "ci_high", "p_value"))

# Is that cost smaller in one model than in another?
by_model = contrast(warehouse, ["attractor", "number", "run"])
print(
    by_model.filter(term="attractor:run").select(
        "level", "reference", "estimate", "ci_low", "ci_high", "p_value"
    )
)
