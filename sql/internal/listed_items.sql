-- One row is an item that the report lists, with its words and its margin under each mask.
with ranked as (
    select
        item_id,
        coalesce(margin, sentence_margin) as shown_margin,
        count(*) over () as n_items,
        row_number() over (order by shown_margin, item_id) <= $n_worst as is_worst,
        item_id in (select item_id from interventions where run = $run and experiment = 'words') as has_effects
    from predictions
    where {study} and condition = 'none'
),

chosen as (
    select * from ranked order by not is_worst, not has_effects, md5(item_id::varchar) limit $n
),

margins as (
    select
        item_id,
        list(struct_pack(name := condition, margin := round(margin, 2)) order by condition) as margins
    from predictions
    where run = $run and condition != 'none' and item_id in (select item_id from chosen)
    group by item_id
),

effects as (
    select item_id, position, round(effect, 2) as effect from interventions where run = $run and experiment = 'words'
),

words as (
    select
        item_id,
        list(
            struct_pack(char_start, char_end, mark := coalesce(role, if(is_attractor, 'attractor', null)), effect)
            order by position
        ) as words
    from item_tokens
    left join effects using (item_id, position)
    where item_id in (select item_id from chosen)
    group by item_id
)

select
    item_id, source_id, text, wrong_form, wrong_text, shown_margin, n_items, margins, words,
    if(margin is null, 'sentence', 'target') as score,
    {facets}
from predictions
inner join chosen using (item_id)
inner join words using (item_id)
left join margins using (item_id)
where run = $run and condition = 'none'
order by shown_margin, item_id
