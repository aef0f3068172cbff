-- One row is a head's weight on one word of an item, from one query. By default a sample of the items is inspected.
-- A head's weights from a query sum to 1. A word that it cannot see, or that has no piece of its own, has no row.
create or replace view attention as
with by_word as (
    select
        run, item_id, query, layer, head, entropy,
        len(weights) + 1 as end_position,
        unnest(range(len(weights) + 2))::integer as position,
        unnest([start_weight] || weights || [end_weight]) as weight
    from agreebase_attention
)

select
    run, -- The run's name.
    items.dataset, -- The dataset's name.
    item_id, -- The item. Join `unmasked` or `results.DATASET` using (run, item_id) for its other columns.
    query, -- The piece that attends. prediction: that from which the target is predicted. target: the correct form's last. wrong: the wrong form's last. Choose one.
    layer, -- The head's block, from 1.
    head, -- Its number in the block, from 1.
    position, -- The word attended to; 0 for the start token, and one past the last word for a masked model's closing token.
    case
        when position = 0 then 'start'
        when position = end_position then 'end'
        when position between target_position and target_end_position then 'target'
        when position = controller_position then 'controller'
        when position = relativizer_position then 'relativizer'
        when position = auxiliary_position then 'auxiliary'
    end as role, -- controller, relativizer, auxiliary or target; start or end for those tokens; else null.
    list_contains(attractor_positions, position) as is_attractor, -- Whether it is an attractor; null where the attractors are not known.
    weight::double as weight, -- Summed over the word's pieces. All of a form's pieces count for the target's first word.
    entropy::double as entropy -- Of the head's weights on the pieces, in bits. It is the same in each word's row, so average it in `head_attention`.
from by_word
inner join items using (item_id)
where weight is not null;

-- One row is a head's attention from one query of an item: its entropy, and its weight on the words that have a role.
create or replace view head_attention as
select
    run, -- The run's name.
    items.dataset,
    items.item_id,
    items.phenomenon,
    items.feature,
    query, -- The piece that attends: prediction, target or wrong, as in `attention`. Choose one.
    layer, -- The head's block, from 1.
    head, -- Its number in the block, from 1.
    entropy::double as entropy, -- Of its weights on the pieces, in bits.
    weights[controller_position]::double as on_controller, -- Its weight on the controller. Each of these is null if it sees no such word.
    list_sum(list_select(weights, attractor_positions)) as on_attractors, -- On all the attractors together.
    weights[relativizer_position]::double as on_relativizer, -- On the relativizer.
    start_weight::double as on_start, -- On the start token.
    1 / (list_count(weights) + (start_weight is not null)::integer + (end_weight is not null)::integer)
        as even_weight, -- What one word would get if all that it sees got the same, the start and closing tokens too.
    items.value,
    items.n_attractors,
    items.cluster_id,
    items.is_repeat
from agreebase_attention
inner join items on agreebase_attention.item_id = items.item_id;

-- One row is an item's margin as read from one layer, through the model's final norm and output layer: the logit lens.
create or replace view lens as
select
    run, -- The run's name.
    items.dataset,
    items.item_id,
    layer, -- 0 is the embeddings, and k the output of block k.
    margin, -- In nats. Each piece of a form, and its word end, is read from this layer. At the last, it is target_margin.
    piece_margin, -- The same without the word ends. For forms of one piece, it is the difference of their logits.
    items.phenomenon,
    items.feature,
    items.value,
    items.n_attractors,
    items.cluster_id,
    items.is_repeat
from agreebase_lens
inner join items on agreebase_lens.item_id = items.item_id;
