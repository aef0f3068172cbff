-- Figures 2 and 5 with and without the recovered items: the same probes, tested on each kind of item.
with by_seed as (
    select
        run, dataset, phenomenon, feature, split, layer, pattern, slot, slot_index, items, has_attractor, value, seed,
        count(*) as n_seed,
        avg(is_correct::integer) as seed_share,
        bool_or(is_stale) as is_stale
    from (
        select
            probe_predictions.*,
            items.value,
            items.n_attractors > 0 as has_attractor,
            unnest(['all', case when items.is_recovered then 'recovered' else 'not recovered' end]) as items
        from probe_predictions
        inner join items on probe_predictions.item_id = items.item_id
        where analysis = 'patterns' and items.n_attractors is not null
    )
    group by all
),

-- The seeds' test parts overlap, so an interval rests on the size of one.
by_value as (
    select
        run, dataset, phenomenon, feature, split, layer, pattern, slot, slot_index, items, has_attractor, value,
        avg(n_seed) as n_value,
        avg(seed_share) as share,
        bool_or(is_stale) as is_stale
    from (
        -- A seed whose test words all have one value gives no balanced accuracy.
        select * from by_seed
        qualify count(*) over (
            partition by run, dataset, phenomenon, feature, split, layer, pattern, slot, items, has_attractor, seed
        ) > 1
    )
    group by all
)

select
    run, dataset, phenomenon, feature, split, layer, pattern, slot, slot_index, items, has_attractor,
    round(sum(n_value))::bigint as n_test,
    avg(share) as balanced_accuracy,
    balanced_accuracy - mean_reach(share, wilson_low(share * n_value, n_value)) as balanced_low,
    balanced_accuracy + mean_reach(share, wilson_high(share * n_value, n_value)) as balanced_high,
    bool_or(is_stale) as is_stale
from by_value
group by run, dataset, phenomenon, feature, split, layer, pattern, slot, slot_index, items, has_attractor
order by run, dataset, phenomenon, feature, split, layer, pattern, slot_index, items, has_attractor
