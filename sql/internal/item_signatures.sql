-- One row is an item of a stored or a new version of a file, with checksums of what each kind of result rests on.
with chosen as (
    select *
    from items
    where sentence_id in (
        select sentence_id from sentences where list_contains($file_ids::bigint[], file_id) or sentence_id >= $first
    )
),

words as (
    select * exclude (sentence_id) from item_tokens where item_id in (select item_id from chosen)
),

annotated as (
    select item_id, md5(string_agg(json_merge_patch(to_json(words), json_object('item_id', null)), '' order by position)) as words
    from words
    group by item_id
)

select
    item_id as id, sentence_id, dataset, phenomenon, feature, twin_id, is_repeat,
    -- With its sentence, all that a model is given of it.
    md5(to_json((target_position, target_end_position, wrong_form, wrong_text, needs_suffix))) as as_read,
    words, -- All that a mask can go by.
    md5(to_json((phenomenon, feature, value, wrong_value, n_attractors, pattern))) as labels,
    md5(to_json(extra)) as own_columns
from chosen
inner join annotated using (item_id)
order by item_id
