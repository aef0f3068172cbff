-- One row is the mean of a cell's probes over the seeds, or of Table 1's over parts of speech and seeds.
-- For one figure for each region, use `probes_by_region`.
create or replace view probe_summaries as
select
    probe_analyses.run,
    probe_analyses.dataset,
    probe_analyses.phenomenon,
    probe_analyses.feature,
    probe_analyses.analysis,
    probe_analyses.split,
    probe_analyses.layer,
    probe_analyses.pattern,
    probe_analyses.predicate,
    probe_analyses.label,
    probe_means.region,
    probe_means.upos,
    probe_means.slot,
    probe_means.slot_index,
    probe_means.dimension_set,
    probe_means.averaged_upos,
    probe_means.subset,
    probe_means.n_seeds,
    probe_means.n_test,
    probe_means.accuracy,
    probe_means.sd,
    probe_means.ci_low,
    probe_means.ci_high,
    probe_means.balanced_accuracy,
    probe_means.majority_baseline,
    probe_means.control_accuracy,
    probe_means.is_converged,
    probe_analyses.is_stale, -- Whether its study, or the method, has changed since: `probe` then fits it again.
    probe_means.balanced_low,
    probe_means.balanced_high,
    probe_means.balanced_control,
    probe_means.chance
from probe_means
inner join agreebase_probe_analyses as probe_analyses on probe_means.analysis_id = probe_analyses.analysis_id;
