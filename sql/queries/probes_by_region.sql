-- Probe accuracy on all the words of each region, at each stored layer. It needs `probe layers`.
-- A large region is sampled: see `probe_problems`.
select
    run, dataset, phenomenon, feature, split, layer, region,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, balanced_low, balanced_high,
    majority_baseline, control_accuracy, balanced_control, chance, is_converged, is_stale,
    max(case when subset = 'model_right' then accuracy end) over cell as accuracy_model_right,
    max(case when subset = 'model_wrong' then accuracy end) over cell as accuracy_model_wrong,
    max(case when subset = 'model_wrong' then n_test end) over cell as n_test_model_wrong,
    max(case when subset = 'model_wrong' then ci_low end) over cell as model_wrong_low,
    max(case when subset = 'model_wrong' then ci_high end) over cell as model_wrong_high
from probe_summaries
where analysis = 'layers' and region is not null
window cell as (partition by run, dataset, phenomenon, feature, split, layer, region)
qualify subset = 'all'
order by run, dataset, phenomenon, feature, split, layer, list_position(['prefix', 'context', 'target', 'suffix'], region)
