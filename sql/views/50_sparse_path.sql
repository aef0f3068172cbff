-- One row is a step of the L1 path over context words.
create or replace view sparse_path as
select
    probe_analyses.run,
    probe_analyses.dataset,
    probe_analyses.phenomenon,
    probe_analyses.feature,
    probe_analyses.split,
    probe_analyses.layer,
    sparse_steps.seed,
    sparse_steps.step,
    sparse_steps.c,
    sparse_steps.n_dimensions,
    sparse_steps.dimensions,
    sparse_steps.n_test,
    sparse_steps.accuracy,
    sparse_steps.ci_low,
    sparse_steps.ci_high,
    sparse_steps.balanced_accuracy,
    sparse_steps.majority_baseline,
    sparse_steps.control_accuracy,
    sparse_steps.accuracy_without,
    sparse_steps.is_selected,
    sparse_steps.is_converged,
    probe_analyses.is_stale, -- Whether its study, or the method, has changed since: `probe` then fits it again.
    sparse_steps.balanced_low,
    sparse_steps.balanced_high,
    sparse_steps.balanced_control,
    sparse_steps.chance,
    sparse_steps.balanced_without
from sparse_steps
inner join agreebase_probe_analyses as probe_analyses on sparse_steps.analysis_id = probe_analyses.analysis_id;
