-- One row is a word of one of a study's scored items, with its label.
with chosen as (
    select
        item_id,
        any_value({sentence}) as sentence,
        bool_or(is_correct) filter (where condition = 'none') as is_right
    from predictions
    where {study} and not is_repeat
    group by item_id
),

words as (
    select *
    from item_tokens
    inner join (select * exclude (dataset, sentence_id) from items) using (item_id)
    inner join chosen using (item_id)
)

select
    item_id, sentence_id, position, sentence, cluster_id, is_right, region, upos, pattern, from_controller,
    relativizer_position - controller_position as relativizer_slot,
    n_attractors > 0 as has_attractor,
    {label}::varchar as word_label
from words
where {predicate} and word_label is not null
order by item_id, position
