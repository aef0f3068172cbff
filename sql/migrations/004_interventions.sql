-- One row is an item's score under one intervention. `interventions` joins it to the item.
create table intervention_scores (
    run varchar not null, -- The run's name.
    item_id bigint not null, -- The item scored.
    experiment varchar not null, -- words, layers, heads or erase.
    intervention varchar not null, -- What was done, in words. Unique for a run, an item and an experiment.
    method varchar not null, -- word, window, head, top_heads, random_heads, leace, random_direction, sparse_dimensions or random_dimensions.
    condition varchar, -- For layers and heads: the mask applied.
    position integer, -- For words: the word hidden.
    first_layer integer, -- The first block masked, from 1; for erase, the layer changed.
    last_layer integer, -- The last block masked; for erase, the layer changed.
    head integer, -- For a single head: its number in the block, from 1.
    heads varchar, -- For top_heads and random_heads: the heads masked together, as block.head.
    predicate varchar, -- For erase: the SQL predicate over item_tokens that chose the words changed.
    n_dimensions integer, -- For erase: how many directions or dimensions were removed.
    n_words integer not null, -- How many words were hidden or changed.
    margin double not null, -- The margin under the intervention.
    baseline_margin double not null -- The margin with no intervention, from the same pass.
);
