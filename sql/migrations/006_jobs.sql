alter table runs add column kind varchar;
alter table runs add column revision varchar;
alter table runs add column adapter varchar;
alter table runs add column band double;
alter table runs add column largest_error double;
alter table runs add column share_rescored double;
comment on column runs.kind is 'The kind of model: causal.';
comment on column runs.revision is 'The commit of a model from the Hub; null for a folder, or if it is not known yet.';
comment on column runs.adapter is 'The LoRA adapter applied: its folder, or NAME@COMMIT on the Hub.';
comment on column runs.band is 'In bfloat16: a margin nearer to zero than this is scored again in float32.';
comment on column runs.largest_error is 'In bfloat16: the most that scoring again has changed a margin.';
comment on column runs.share_rescored is 'In bfloat16: the share of its predictions that were scored again.';
update runs set kind = 'causal';

alter table runs add column family varchar;
alter table runs add column step bigint;
alter table runs add column scoring_version integer;
alter table runs add column outdated varchar;
comment on column runs.family is 'Runs of one family and step are seeds of one model, and may be averaged. By default the run''s name.';
comment on column runs.step is 'The training step of a checkpoint, if it was given.';
comment on column runs.scoring_version is 'The scoring rules that it follows: 2; or 1 if it is outdated, or not yet checked against 2.';
comment on column runs.outdated is 'Why today''s rules would give other scores. Such a run is not extended.';
update runs set scoring_version = 1;
update runs
set outdated = 'its margins have a word-end term in a script without spaces'
where run in (
    select run
    from scores
    inner join items using (item_id)
    where (logp_end_correct != 0 or logp_end_wrong != 0) and regexp_matches(
        correct_form || chr(10) || wrong_form,
        '(?m)[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]\P{L}*$'
    )
);
update runs set scoring_version = 2 where model = 'french-small' and outdated is null;

alter table files add column extraction_version integer;
alter table files add column outdated varchar;
comment on column files.extraction_version is 'The reading rules that it follows: 2; or 1 if it is outdated, or not yet checked against 2.';
comment on column files.outdated is 'Why today''s rules would give other sentences or items. Such a file is not searched again.';
update files set extraction_version = if(is_generated, 2, 1);

-- In format 5's Table 1, a subset left out the parts of speech that it had no test word of, and did not say so.
update probe_analyses
set is_stale = true, inputs = ''
where analysis_id in (
    select probe_means.analysis_id
    from probe_means
    inner join probes
        on probe_means.analysis_id = probes.analysis_id and probe_means.region = probes.region
            and list_contains(string_split(averaged_upos, ' '), coalesce(probes.upos, 'untagged'))
    anti join probe_results on probes.probe_id = probe_results.probe_id and probe_means.subset = probe_results.subset
    where probe_means.subset in ('model_right', 'model_wrong')
);

alter table intervention_scores add column is_stale boolean;
comment on column intervention_scores.is_stale is 'Whether the study has gained scored items since: `intervene` then takes them in.';
-- Format 5 kept no times of results. An experiment that has no item of the files added last is taken to predate them.
update intervention_scores
set is_stale = behind.is_stale
from (
    with dated as (
        select item_id, items.dataset, phenomenon, feature, added_at
        from items
        inner join sentences using (sentence_id)
        inner join files using (file_id)
    ),

    studies as (
        select run, dataset, phenomenon, feature, max(added_at) as latest
        from scores
        inner join dated using (item_id)
        where logp_correct is not null
        group by all
    )

    select
        own.run, experiment, item_id,
        latest > max(added_at) over (partition by own.run, experiment, dated.dataset, dated.phenomenon, dated.feature)
            as is_stale
    from (select distinct run, experiment, item_id from intervention_scores) as own
    inner join dated using (item_id)
    inner join studies
        on own.run = studies.run and dated.dataset = studies.dataset
            and (dated.phenomenon, dated.feature) is not distinct from (studies.phenomenon, studies.feature)
) as behind
where intervention_scores.run = behind.run and intervention_scores.experiment = behind.experiment
    and intervention_scores.item_id = behind.item_id;

alter table scores add column is_rescored boolean;
alter table scores add column baseline_margin double;
alter table intervention_scores add column is_rescored boolean;
comment on column scores.is_rescored is 'In a bfloat16 run: whether this row was scored again in float32.';
comment on column scores.baseline_margin is 'In a bfloat16 run: the margin under none, in the precision of this row.';
comment on column intervention_scores.is_rescored is 'In a bfloat16 run: whether both margins were scored again in float32.';
-- Format 5 scored again within a fixed band of 0.25.
update scores
set is_rescored = least(abs(logp_correct + logp_end_correct - logp_wrong - logp_end_wrong), abs(sentence_margin)) < 0.25
where run in (select run from runs where dtype = 'bfloat16');
update intervention_scores
set is_rescored = least(abs(margin), abs(baseline_margin)) < 0.25
where run in (select run from runs where dtype = 'bfloat16');

alter table activation_rows add column item_id bigint;
comment on column activation_rows.item_id is 'The item that the vector belongs to; null if all of a sentence''s items share it.';

alter table extractions add column job_id bigint;
comment on column extractions.job_id is 'Its place in the order of agreebase_jobs.';
alter table extractions add column definition varchar;
alter table extractions add column controllers varchar;
alter table extractions add column word_order varchar;
comment on column extractions.definition is 'The checksum of a user''s declaration, or the roles of --columns.';
comment on column extractions.controllers is 'Which controllers were sought: nouns or all.';
comment on column extractions.word_order is 'Which orders were sought: controller-first or any.';
update extractions set job_id = 0;

comment on column probes.status is 'ok, not converged, too few words, one class; for sparse, no dimension varies.';

alter table items add column wrong_value varchar;
alter table items add column needs_suffix boolean;
comment on column items.wrong_value is 'The value that the wrong form has, where it is known.';
comment on column items.needs_suffix is 'Whether words after the target may decide its form, as when the controller comes last. Such a pair has only a sentence score.';
update items
set
    needs_suffix = false,
    wrong_value = case
        when phenomenon in ('object-participle', 'subject-verb') and sentence_id in (
            select sentence_id from sentences inner join files using (file_id) where format != 'stimuli'
        ) then map {'Sing': 'Plur', 'Plur': 'Sing', 'Masc': 'Fem', 'Fem': 'Masc'}[value]
    end;

-- One row is a command that stored results of one run on one dataset.
create table agreebase_jobs (
    job_id bigint not null, -- Later jobs have larger ids.
    run varchar not null, -- The run's name.
    dataset varchar not null, -- The dataset's name.
    arguments varchar[] not null, -- The command's words, without those that name the run, its model and the dataset.
    is_finished boolean not null -- False if it was stopped, and has stored only a part.
);

-- Format 5 recorded no commands, so its jobs are worked out from their results.
insert into agreebase_jobs
with placed as (
    select dataset, item_id, sentence_id, row_number() over (partition by dataset order by item_id) as place from items
),

scored as (
    select run, placed.* from placed inner join (select distinct run, item_id from scores) using (item_id)
),

done as (
    select run, dataset, place, condition, null::integer as layer from scores inner join scored using (run, item_id)
    union all
    select run, dataset, place, condition, null
    from skipped
    inner join scored using (run, dataset, item_id)
    where experiment is null and condition is not null
    union all
    -- A sentence gets its vectors with its first item.
    select run, dataset, min(place) over (partition by run, sentence_id), null, layer
    from (select distinct shard_id, sentence_id from activation_rows)
    inner join activation_files using (shard_id)
    inner join scored using (run, sentence_id)
),

settled as (
    select run, dataset, count(*) filter (where is_scored) as n_scored, count(*) as n_settled
    from (
        select run, dataset, true as is_scored from scored
        union all
        select run, dataset, false from skipped where run is not null and condition is null and experiment is null
    )
    group by run, dataset
),

reaches as (
    select run, dataset, condition, layer, if(count(*) < n_scored, max(place), n_settled) as reach
    from done
    inner join settled using (run, dataset)
    group by run, dataset, condition, layer, n_scored, n_settled
),

ingests as (
    select
        run, dataset, 1 as stage, -limits.reach as turn,
        [
            'ingest',
            '--layers', coalesce(string_agg(layer, ',' order by layer), 'none'),
            '--conditions', coalesce(string_agg(condition, ',' order by condition), 'none')
        ]
        || coalesce(flatten(list(['--mask', condition || '=' || predicate] order by condition) filter (
            where condition not in (
                'none', 'mask_attractors', 'mask_both', 'mask_controller', 'mask_others', 'mask_random', 'mask_relativizer'
            )
        )), [])
        || if(limits.reach < n_items, ['--limit', limits.reach::varchar], []) as arguments
    from (select distinct run, dataset, reach from reaches) as limits
    inner join reaches using (run, dataset)
    inner join (select dataset, count(*) as n_items from items group by dataset) using (dataset)
    left join conditions using (condition)
    where reaches.reach >= limits.reach
    group by run, dataset, limits.reach, n_items
),

probed as (
    select
        run, dataset, 2 as stage, 0 as turn,
        ['probe', analysis, '--split', split, '--max-words', max_words::varchar]
        || if(own_layer is null, [], ['--layer', own_layer::varchar])
        || if(predicate is null, [], ['--where', predicate, '--label', label])
        || coalesce(flatten(list_sort(list(distinct ['--pattern', pattern]) filter (where pattern is not null))), [])
            as arguments
    from (select *, if(analysis = 'layers', null, layer) as own_layer from probe_analyses)
    group by run, dataset, analysis, split, own_layer, predicate, label, max_words
),

experiments as (
    select
        run, dataset, experiment, condition, predicate,
        if(experiment = 'erase', first_layer, null) as own_layer,
        max(last_layer - first_layer + 1) filter (where method = 'window') as n_blocks,
        max(len(string_split(heads, ' '))) as n_top,
        count(distinct item_id) as n_items
    from intervention_scores
    inner join items using (item_id)
    group by run, dataset, experiment, condition, predicate, own_layer, phenomenon, feature
),

intervened as (
    select
        run, dataset, 3 as stage, 0 as turn,
        ['intervene', experiment, '--limit', n_items::varchar]
        || if(condition is null, [], ['--condition', condition])
        || if(n_blocks is null, [], ['--window', n_blocks::varchar])
        || if(n_top is null, [], ['--top', n_top::varchar])
        || if(own_layer is null, [], ['--layer', own_layer::varchar, '--where', predicate]) as arguments
    from experiments
)

select row_number() over (order by created_at, run, dataset, stage, turn, arguments), run, dataset, arguments, true
from (select * from ingests union select * from probed union select * from intervened)
inner join runs using (run);

insert into counters select 'job_id', count(*) + 1 from agreebase_jobs;
