-- One row is a slice of the interventions, with their mean effect on the margin. An item's words in one slice count once.
with by_item as (
    select
        struct_pack(
            {columns}
        ) as cell,
        {cluster} as cluster_id,
        predictions.value,
        avg(predictions.effect) as effect,
        -- A mean over words has no decision.
        true as is_correct,
        true as was_correct
    from {source}
    group by 1, 2, 3, predictions.item_id
)

select
    {names},
    'target' as score, n, mean_effect, effect_low, effect_high, balanced_effect, balanced_effect_low, balanced_effect_high,
    n_frames
from change_by_cell('by_item')
inner join (select cell, count(distinct cluster_id) as n_frames from by_item group by cell) as frames (same_cell)
    on cell is not distinct from same_cell
order by cell
