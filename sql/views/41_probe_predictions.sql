-- One row is a probe's outcome on a test word.
create or replace view probe_predictions as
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
    probe_outcomes.item_id,
    probe_outcomes.position,
    probe_outcomes.is_correct,
    probe_analyses.is_stale -- Whether its study, or the method, has changed since: `probe` then fits it again.
from probe_outcomes
inner join probes on probe_outcomes.probe_id = probes.probe_id
inner join agreebase_probe_analyses as probe_analyses on probes.analysis_id = probe_analyses.analysis_id;
