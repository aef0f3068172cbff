-- One row is an item of a dataset, or a sentence that has none, with its words. Copies come after their originals.
with words as (
    select sentence_id, list(char_start order by position) as starts, list(char_end order by position) as ends
    from tokens
    where dataset = $dataset
    group by sentence_id
)

select
    sentences.sentence_id, sentences.source_id, sentences.text, starts, ends,
    list_min(region_of_interest) as region_start,
    format not in ('conllu', 'text') as is_pair,
    map_keys(coalesce(item_extras.extra, sentences.extra)) as extra_names,
    map_values(coalesce(item_extras.extra, sentences.extra)) as extra_cells,
    ours
from sentences
inner join files using (file_id)
inner join words using (sentence_id)
left join (select item_id, sentence_id, extra from items) as item_extras on sentences.sentence_id = item_extras.sentence_id
left join (select * exclude (extra) from items) as ours on item_extras.item_id = ours.item_id
where sentences.dataset = $dataset
order by file_id, ordinal, ours.item_id
