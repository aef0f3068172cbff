-- One row is an item that the report lists, with its words and its facets. A set's lowest mean margins are always listed,
-- and so are the $extremes.
with ranked as (
    select
        item_id, dataset, phenomenon, feature,
        count(*) over item_set as n_items,
        avg(margin) filter (condition = 'none') as mean_margin,
        row_number() over (item_set order by mean_margin, item_id) <= $n_worst as is_worst,
        item_id in (select unnest($extremes::bigint[])) as is_extreme,
        item_id in (select item_id from interventions where experiment = 'words')
            or item_id in (select item_id from agreebase_attention) as has_shades
    from predictions
    where {studies}
    group by item_id, dataset, phenomenon, feature
    window item_set as (partition by dataset, phenomenon, feature)
),

chosen as (
    select item_id, n_items
    from ranked
    qualify row_number() over (
        partition by dataset, phenomenon, feature
        order by not is_worst, not is_extreme, not has_shades, md5(item_id::varchar)
    ) <= $n
),

words as (
    select
        item_id,
        list(char_start order by position) as starts,
        list(coalesce(role, if(is_attractor, 'attractor', if(in_controller_group, 'group', null))) order by position)
            as marks
    from item_tokens
    where item_id in (select item_id from chosen)
    group by item_id
)

select
    item_id, dataset, phenomenon, feature, source_id, text, wrong_form, wrong_text, is_repeat, n_items, starts, marks,
    [{facets}] as facets
from (select * from items inner join (select sentence_id, text from sentences) using (sentence_id)) as predictions
inner join chosen using (item_id)
inner join words using (item_id)
order by item_id
