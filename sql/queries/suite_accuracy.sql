-- SyntaxGym's own score: an item is right if all the comparisons of a prediction hold, on the region's plain surprisal.
with verdicts as (
    select
        struct_pack(run, dataset, suite, prediction) as cell,
        cluster_id, is_right as is_correct, null::varchar as value, null::double as margin
    from agreebase_suite_items
)

select cell.*, n, accuracy, ci_low, ci_high
from accuracy_by_cell('verdicts')
order by cell.run, cell.dataset, cell.suite, cell.prediction
