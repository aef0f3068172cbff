-- SyntaxGym's own score: an item is right if all the comparisons of a prediction hold, on the region's plain surprisal.
with comparisons as (
    select
        items.dataset, items.item_id, items.source_id,
        items.extra['suite'] as suite,
        coalesce(items.extra['predictions'], '1') as numbers
    from items
    inner join sentences using (sentence_id)
    inner join files using (file_id)
    where format = 'syntaxgym'
),

by_prediction as (
    select *, unnest(string_split(numbers, ' ')) as prediction from comparisons
    union all
    select *, 'all' as prediction from comparisons qualify bool_or(numbers != '1') over (partition by dataset, suite)
),

-- An item of which a run has scored only some comparisons has no verdict.
by_item as (
    select run, dataset, suite, prediction, source_id, bool_and(logp_correct > logp_wrong) as is_right
    from (select *, count(*) over (partition by dataset, suite, prediction, source_id) as n_parts from by_prediction)
    inner join scores using (item_id)
    where condition = 'none'
    group by run, dataset, suite, prediction, source_id, n_parts
    having count(logp_correct) = n_parts
)

select
    run, dataset, suite, prediction,
    count(*) as n,
    avg(is_right::integer) as accuracy,
    wilson_low(count_if(is_right), n) as ci_low,
    wilson_high(count_if(is_right), n) as ci_high
from by_item
group by run, dataset, suite, prediction
order by run, dataset, suite, prediction
