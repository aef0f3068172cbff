-- One row is a probe's result on a test subset.
create or replace view probe_scores as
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
    probes.probe_id,
    probes.region,
    probes.upos,
    probes.slot,
    probes.slot_index,
    probes.dimension_set,
    probes.seed,
    probes.status,
    probes.n_words,
    probes.n_sampled,
    probes.n_train,
    probe_results.subset,
    probe_results.n_test,
    probe_results.accuracy,
    probe_results.ci_low,
    probe_results.ci_high,
    probe_results.balanced_accuracy,
    probe_results.majority_baseline,
    probe_results.control_accuracy,
    probe_analyses.is_stale, -- Whether its study, or the method, has changed since: `probe` then fits it again.
    probe_results.balanced_low,
    probe_results.balanced_high,
    probe_results.balanced_control,
    probe_results.chance
from probe_results
inner join probes on probe_results.probe_id = probes.probe_id
inner join agreebase_probe_analyses as probe_analyses on probes.analysis_id = probe_analyses.analysis_id;
