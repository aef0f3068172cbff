-- Table 2 as the mean and spread across the runs of a family at one step, on the items that all of those scored.
with candidates as (
    select struct_pack(dataset, phenomenon, feature, family, step, condition) as peers, agreebase_mask_pairs.*, n_settled
    from agreebase_mask_pairs
    inner join (select run, family, step from runs) using (run)
    inner join agreebase_progress using (run, dataset)
    where condition in ('none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both')
),

subsets as (
    select
        *,
        unnest(['all', case when n_attractors < 2 then n_attractors::varchar when n_attractors >= 2 then '2+' end]) as attractors
    from agreebase_shared('candidates')
),

outcomes as (
    select struct_pack(peers, attractors, run, unfinished_runs) as cell, cluster_id, value, is_correct, null::double as margin
    from subsets
    where attractors is not null
),

by_run as (
    select unnest(cell, recursive := true), * exclude (cell) from accuracy_by_cell('outcomes')
)

select
    dataset, phenomenon, feature, attractors, condition,
    count(*) as n_runs,
    string_agg(run, ', ' order by run) as runs,
    min(n) as min_n,
    max(n) as max_n,
    avg(accuracy) as mean_accuracy,
    stddev_samp(accuracy) as sd_accuracy,
    avg(balanced_accuracy) as mean_balanced_accuracy,
    avg(majority_baseline) as majority_baseline,
    family, step, unfinished_runs
from by_run
group by dataset, phenomenon, feature, family, step, attractors, condition, unfinished_runs
order by
    dataset, phenomenon, feature, family, step, attractors != 'all', attractors,
    list_position(['none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both'], condition)
