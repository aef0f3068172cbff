-- Figures 2 and 5 with and without the recovered items: the same probes, tested on each kind of item.
with tested as (
    select
        probe_predictions.*,
        items.value,
        items.cluster_id,
        items.n_attractors > 0 as has_attractor,
        unnest(['all', case when items.is_recovered then 'recovered' else 'not recovered' end]) as items
    from probe_predictions
    inner join items on probe_predictions.item_id = items.item_id
    where analysis = 'patterns' and items.n_attractors is not null
),

-- Each value of each seed weighs the same, so a seed needs two values. A word that several seeds test stays in its one cluster.
outcomes as (
    select
        struct_pack(run, dataset, phenomenon, feature, split, layer, pattern, slot, slot_index, items, has_attractor) as cell,
        cluster_id, tested.value || ' ' || seed as value, is_correct, null::double as margin, seed, is_stale
    from tested
    qualify count(distinct tested.value) over (partition by cell, seed) > 1
)

select
    cell.*,
    round(n / n_seeds)::bigint as n_test,
    balanced_accuracy, balanced_low, balanced_high, is_stale
from accuracy_by_cell('outcomes') as figures
inner join (select cell, count(distinct seed) as n_seeds, bool_or(is_stale) as is_stale from outcomes group by cell) as seeds (same_cell)
    on cell is not distinct from same_cell
where balanced_accuracy is not null
order by cell.run, cell.dataset, cell.phenomenon, cell.feature, cell.split, cell.layer, cell.pattern, cell.slot_index, cell.items, cell.has_attractor
