-- One row is a slice of the predictions, with its accuracy, its mean margin, their intervals and the baselines.
with selected as (
    select
        struct_pack(
            {columns}
        ) as levels,
        {score} as score,
        predictions.value,
        {cluster} as cluster_id,
        {margin} as margin,
        predictions.run, predictions.condition, predictions.item_id,
        coalesce(predictions.repeat_of, predictions.item_id) as first_id
    from {source}
),

-- Of an item and its repeats, one counts in each slice.
outcomes as (
    select struct_pack(levels, score) as cell, cluster_id, value, margin > 0 as is_correct, margin
    from selected
    qualify row_number() over (partition by levels, condition, first_id order by item_id) = 1{suites}
)

select
    {names},
    cell.score, n, accuracy, ci_low, ci_high, balanced_accuracy, balanced_low, balanced_high, majority_baseline,
    n_with_value, slices.mean_margin, slices.margin_low, slices.margin_high, slices.n_clusters as n_frames
from accuracy_by_cell('outcomes') as slices
order by cell.levels, cell.score != 'suite', cell.score
