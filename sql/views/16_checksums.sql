-- One row is a study, with checksums of what analyses read of it. A result keeps those that it was
-- made from, and is stale once they differ.
create or replace view agreebase_study_checksums as
with scored as (
    select
        run,
        item_id,
        case when sentence_margin is null then 1 else 2 end as n_scores,
        logp_correct + logp_end_correct > logp_wrong + logp_end_wrong as is_right
    from scores
    where condition = 'none'
    union all
    select run, item_id, 0 as n_scores, false as is_right from agreebase_only_masked
),

described as (
    select
        run, dataset, phenomenon, feature, item_id, cluster_id, n_scores, is_right,
        target_position is not null and (not needs_suffix or context = 'sentence') as has_target
    from scored
    inner join items using (item_id)
    inner join runs using (run)
)

select
    run, -- The run's name.
    dataset, -- The dataset's name.
    phenomenon, -- The construction.
    feature, -- The feature tested.
    concat_ws(' ', count(*) filter (where has_target), sum(item_id) filter (where has_target))
        as item_checksum, -- Of the scored items whose target an intervention could bear on.
    concat_ws(' ', count(*), sum(item_id), sum(n_scores), sum(item_id) filter (where is_right))
        as score_checksum, -- Of all the scored items, their scores with no mask, and which are right.
    sum(item_id * (cluster_id % 1000000007))::varchar
        as cluster_checksum -- Of the cluster that each of them is in.
from described
group by run, dataset, phenomenon, feature;

-- One row is a stored layer of a study, with the checksum that its probes keep.
create or replace view agreebase_probe_checksums as
with owners as (
    select distinct shard_id, sentence_id, item_id as owner_id from activation_rows
),

scored as (
    select distinct run, item_id from scores where run in (select run from activation_files)
),

stored as (
    select run, dataset, phenomenon, feature, layer, count(*) as n_items
    from owners
    inner join activation_files using (shard_id)
    inner join items using (sentence_id)
    inner join scored using (run, item_id)
    where item_id = coalesce(owner_id, item_id)
    group by run, dataset, phenomenon, feature, layer
)

select
    stored.run, -- The run's name.
    stored.dataset, -- The dataset's name.
    stored.phenomenon, -- The construction.
    stored.feature, -- The feature tested.
    stored.layer, -- The layer.
    concat_ws(' ', judged.score, score_checksum, cluster_checksum, n_items)
        as checksum -- Of the study's scores and clusters, and of how many items have vectors there.
from stored
inner join agreebase_study_checksums as studies
    on stored.run = studies.run and stored.dataset = studies.dataset
        and stored.phenomenon is not distinct from studies.phenomenon and stored.feature is not distinct from studies.feature
left join agreebase_studies as judged
    on stored.run = judged.run and stored.dataset = judged.dataset
        and stored.phenomenon is not distinct from judged.phenomenon and stored.feature is not distinct from judged.feature;

-- One row is a row of probe_analyses, with whether it is stale.
create or replace view agreebase_probe_analyses as
select
    probe_analyses.*,
    probe_analyses.inputs is distinct from layers.checksum or probe_analyses.test_inputs is distinct from tested.checksum
        as is_stale -- Whether its study, or the method, has changed since it was fitted.
from probe_analyses
left join agreebase_probe_checksums as layers
    on probe_analyses.run = layers.run and probe_analyses.dataset = layers.dataset and probe_analyses.layer = layers.layer
        and probe_analyses.phenomenon is not distinct from layers.phenomenon
        and probe_analyses.feature is not distinct from layers.feature
left join agreebase_probe_checksums as tested
    on probe_analyses.run = tested.run and probe_analyses.test_dataset = tested.dataset and probe_analyses.layer = tested.layer
        and probe_analyses.test_phenomenon is not distinct from tested.phenomenon
        and probe_analyses.test_feature is not distinct from tested.feature;
