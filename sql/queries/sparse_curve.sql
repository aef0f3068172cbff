-- The paper's Figure 3: each step of the L1 path, averaged over the seeds.
select
    run, dataset, phenomenon, feature, split, layer, step,
    avg(c) as c,
    avg(n_dimensions) as n_dimensions,
    round(avg(n_test))::integer as n_test,
    avg(accuracy) as accuracy,
    -- Two seeds share a fifth of their test sentences, so their errors correlate by 0.2.
    greatest(0, avg(accuracy) - mean_reach(accuracy, ci_low) * sqrt(1 + 0.2 * (count(*) - 1))) as ci_low,
    least(1, avg(accuracy) + mean_reach(accuracy, ci_high) * sqrt(1 + 0.2 * (count(*) - 1))) as ci_high,
    avg(accuracy_without) as accuracy_without,
    avg(majority_baseline) as majority_baseline,
    avg(control_accuracy) as control_accuracy,
    bool_or(is_stale) as is_stale
from sparse_path
group by run, dataset, phenomenon, feature, split, layer, step
order by run, dataset, phenomenon, feature, split, layer, step
