-- The paper's Figure 3: each step of the L1 path, averaged over the seeds.
select
    run, dataset, phenomenon, feature, split, layer, step,
    avg(c) as c,
    avg(n_dimensions) as n_dimensions,
    round(avg(n_test))::integer as n_test,
    avg(accuracy) as accuracy,
    greatest(0, avg(accuracy) - agreebase_reach_over_seeds(accuracy, ci_low)) as ci_low,
    least(1, avg(accuracy) + agreebase_reach_over_seeds(accuracy, ci_high)) as ci_high,
    avg(accuracy_without) as accuracy_without,
    avg(majority_baseline) as majority_baseline,
    avg(control_accuracy) as control_accuracy,
    bool_or(is_stale) as is_stale,
    avg(balanced_accuracy) as balanced_accuracy,
    avg(balanced_accuracy) - agreebase_reach_over_seeds(balanced_accuracy, balanced_low) as balanced_low,
    avg(balanced_accuracy) + agreebase_reach_over_seeds(balanced_accuracy, balanced_high) as balanced_high,
    avg(balanced_without) as balanced_without,
    avg(balanced_control) as balanced_control,
    avg(chance) as chance
from sparse_path
group by run, dataset, phenomenon, feature, split, layer, step
order by run, dataset, phenomenon, feature, split, layer, step
