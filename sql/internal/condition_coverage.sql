-- One row is a condition that a run has scored on some of a dataset's items, with what its figures leave out.
with own_items as (
    select item_id, sentence_id, dataset, controller_position, controller_group, random_order
    from items
    where list_contains($datasets, dataset)
),

-- A controller that has words before it, none of which is known to be, or not to be, its determiner.
bare as (
    select item_id, true as is_bare
    from own_items
    inner join tokens on own_items.sentence_id = tokens.sentence_id and controller_position = position
    where position > 1 and len(controller_group) = 1 and upos is null and head is null
),

scored as (
    select
        run, dataset, condition,
        count(*) as n_scored,
        count_if(n_hidden > 0) as n_hiding,
        count(*) filter (where len(random_order) between 1 and 2) as n_short,
        count(is_bare) as n_bare
    from scores
    inner join own_items using (item_id)
    left join bare using (item_id)
    where list_contains($runs, run)
    group by all
),

left_out as (
    select run, dataset, condition, count(*) as n_left_out, mode(reason order by reason) as reason
    from skipped
    where experiment is null and condition is not null
    group by all
)

select * replace (coalesce(n_left_out, 0) as n_left_out)
from scored
left join left_out using (run, dataset, condition)
order by run, dataset, condition
