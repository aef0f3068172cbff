-- The paper's Figure 4: probe accuracy by part of speech and region.
select
    run, dataset, phenomenon, feature, split, layer, region, upos,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, majority_baseline, control_accuracy, is_converged, is_stale,
    balanced_low, balanced_high, balanced_control, chance
from probe_summaries
where analysis = 'regions' and averaged_upos is null and subset = 'all'
order by run, dataset, phenomenon, feature, split, layer, list_position(['prefix', 'context', 'target', 'suffix'], region), upos
