-- The paper's Table 1: probe accuracy by region, averaged over parts of speech, with its spread over the seeds.
-- It leaves out each part of speech that is rare in some region, such as AUX before the antecedent: `averaged_upos` has the rest.
-- For all the words of a region, also where the model is right and where it is wrong, use `probes_by_region`.
select
    run, dataset, phenomenon, feature, split, layer, region, subset, averaged_upos,
    n_test, accuracy, sd, ci_low, ci_high, balanced_accuracy, majority_baseline, control_accuracy, is_converged, is_stale,
    balanced_low, balanced_high, balanced_control, chance
from probe_summaries
where averaged_upos is not null and subset in ('all', 'model_right', 'model_wrong')
order by run, dataset, phenomenon, feature, split, layer, list_position(['prefix', 'context', 'target', 'suffix'], region), subset
