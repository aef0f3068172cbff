-- Table 2 as the mean and spread across the runs of a family at one step: the training seeds of one model.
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
    family, step
from query_named('table2')
inner join (select run, family, step from runs) using (run)
group by dataset, phenomenon, feature, family, step, attractors, condition
order by
    dataset, phenomenon, feature, family, step, attractors != 'all', attractors,
    list_position(['none', 'mask_others', 'mask_controller', 'mask_relativizer', 'mask_both'], condition)
