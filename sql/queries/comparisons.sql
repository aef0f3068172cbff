-- Each two runs or datasets, by a score that both have, on the items that they share: the same sentence and forms.
-- Fifty runs make 1,225 pairs on each dataset. Each step from `pairs` on is read once, so a filter on the runs or the
-- datasets spares the work of the other pairs.
with contents as (
    select
        item_id, dataset, phenomenon, feature, cluster_id,
        md5_number(concat_ws('|', text, correct_form, wrong_form, case when correct_form is null then wrong_text end)) as content,
        row_number() over (partition by dataset, phenomenon, feature, content order by item_id) as copy
    from items
    inner join (select sentence_id, text from sentences) using (sentence_id)
    where not is_repeat
),

-- An item has the same first_id in every dataset.
alike as (
    select
        item_id, dataset, phenomenon, feature,
        min(item_id) over (partition by phenomenon, feature, content, copy) as first_id,
        count(*) over (partition by dataset, phenomenon, feature, cluster_id) = 1 as is_alone
    from contents
),

overlapping as (
    select distinct a.dataset, b.dataset as other_dataset, a.phenomenon, a.feature
    from alike as a
    inner join alike as b using (first_id)
),

studies as (
    select
        row_number() over (order by run, dataset, phenomenon, feature) as study_id,
        run, dataset, phenomenon, feature, kind, context, score,
        count(is_target_right) > 0 as has_fair_target,
        list(struct_pack(first_id, cluster_id, is_alone, is_target_right, is_sentence_right)) as outcomes
    from agreebase_outcomes
    inner join (select item_id, first_id, is_alone from alike) using (item_id)
    group by run, dataset, phenomenon, feature, kind, context, score
),

meetings as (
    select
        struct_pack(a.run, a.dataset, other_run := b.run, other_dataset := b.dataset, a.phenomenon, a.feature) as pair,
        a.study_id,
        b.study_id as other_id,
        a.has_fair_target and b.has_fair_target as has_fair_target,
        unnest([a.kind, b.kind]) as kind,
        unnest([a.context, b.context]) as context,
        unnest([a.score, b.score]) as score
    from overlapping
    inner join studies as a
        on overlapping.dataset = a.dataset
            and overlapping.phenomenon is not distinct from a.phenomenon and overlapping.feature is not distinct from a.feature
    inner join studies as b
        on overlapping.other_dataset = b.dataset
            and overlapping.phenomenon is not distinct from b.phenomenon and overlapping.feature is not distinct from b.feature
    where (a.run, a.dataset) < (b.run, b.dataset)
),

pairs as (
    select
        pair, study_id, other_id,
        agreebase_common_score(kind, context, score, has_fair_target) as score
    from meetings
    group by pair, study_id, other_id
),

-- The first study's outcomes are unnested and not joined, or DuckDB would join all outcomes before it looks at `pairs`.
shared as (
    select
        pair, score, a.cluster_id, a.is_alone,
        case when score = 'target' then a.is_target_right else a.is_sentence_right end as is_correct,
        case when score = 'target' then b.is_target_right else b.is_sentence_right end as is_other_correct
    from (
        select pair, pairs.score, other_id, unnest(outcomes, recursive := true)
        from pairs
        inner join studies using (study_id)
    ) as a
    inner join (select study_id as other_id, unnest(outcomes, recursive := true) from studies) as b using (other_id, first_id)
    where is_correct is not null and is_other_correct is not null
),

-- Items that are alone in their clusters, and have the same outcomes, are copies of one cluster.
clusters as (
    select
        pair, score,
        min(cluster_id) as cluster_id,
        count(*) as n_items,
        count_if(is_correct) as n_right,
        count_if(is_other_correct) as n_other_right,
        count_if(is_correct > is_other_correct) as n_only_first,
        case when is_alone then n_items else 1 end as copies
    from shared
    group by
        pair, score, is_alone,
        case when is_alone then 2 * is_correct::integer + is_other_correct::integer else shared.cluster_id end
),

-- The measure carries a pair's other columns past the estimate.
arms as (
    select
        pair as cell_id,
        struct_pack(
            score,
            n := sum(n_items) over whole::bigint,
            n_right := sum(n_right) over whole::bigint,
            n_other_right := sum(n_other_right) over whole::bigint,
            n_only_first := sum(n_only_first) over whole::bigint
        ) as measure,
        true as is_share, '' as stratum, cluster_id, copies, n_items // copies as n, 0 as scatter,
        unnest([1, 2]) as arm,
        unnest([1, -1]) as sign,
        unnest([n_right, n_other_right]) / copies as total
    from clusters
    window whole as (partition by pair)
)

select
    cell_id.run, cell_id.dataset, cell_id.other_run, cell_id.other_dataset, cell_id.phenomenon, cell_id.feature,
    measure.n,
    measure.n_right / measure.n as accuracy,
    measure.n_other_right / measure.n as other_accuracy,
    measure.n_only_first,
    measure.n_only_first - measure.n_right + measure.n_other_right as n_only_other,
    estimate as difference,
    low as difference_low,
    high as difference_high,
    measure.score, df
from agreebase_estimates_of_copies('arms')
order by cell_id.dataset, cell_id.other_dataset, cell_id.feature, cell_id.run, cell_id.other_run
