-- Each two runs or datasets, by a score that both have, on the items that they share: the same sentence and forms.
with outcomes as (
    select
        agreebase_outcomes.*,
        md5_number(concat_ws('|', text, correct_form, wrong_form, case when correct_form is null then wrong_text end)) as content,
        row_number() over (partition by run, dataset, phenomenon, feature, content order by item_id) as copy
    from agreebase_outcomes
    inner join (select item_id, sentence_id, correct_form, wrong_form, wrong_text from items) using (item_id)
    inner join (select sentence_id, text from sentences) using (sentence_id)
),

studies as (
    select
        run, dataset, phenomenon, feature, kind, context, score,
        count(is_target_right) > 0 as has_fair_target
    from outcomes
    group by run, dataset, phenomenon, feature, kind, context, score
),

meetings as (
    select
        struct_pack(a.run, a.dataset, other_run := b.run, other_dataset := b.dataset, a.phenomenon, a.feature) as pair,
        unnest([a.kind, b.kind]) as kind,
        unnest([a.context, b.context]) as context,
        unnest([a.score, b.score]) as score,
        a.has_fair_target and b.has_fair_target as has_fair_target
    from studies as a
    inner join studies as b
        on a.phenomenon is not distinct from b.phenomenon and a.feature is not distinct from b.feature
    where a.run < b.run or (a.run = b.run and a.dataset < b.dataset)
),

pairs as (
    select
        pair.*,
        agreebase_common_score(kind, context, score, has_fair_target) as common_score,
        row_number() over (order by pair) as pair_id
    from meetings
    group by pair
),

shared as (
    select
        pair_id as cell, a.cluster_id,
        case when common_score = 'target' then a.is_target_right else a.is_sentence_right end as is_correct,
        case when common_score = 'target' then b.is_target_right else b.is_sentence_right end as was_correct,
        null::varchar as value, null::double as effect
    from outcomes as a
    inner join outcomes as b on a.content = b.content and a.copy = b.copy
        and a.phenomenon is not distinct from b.phenomenon and a.feature is not distinct from b.feature
    inner join pairs
        on a.run = pairs.run and a.dataset = pairs.dataset and b.run = other_run and b.dataset = other_dataset
            and a.phenomenon is not distinct from pairs.phenomenon and a.feature is not distinct from pairs.feature
)

select
    run, dataset, other_run, other_dataset, phenomenon, feature, n, accuracy,
    baseline_accuracy as other_accuracy,
    n_only_first, n_only_other, difference, difference_low, difference_high,
    common_score as score, df
from change_by_cell('shared')
inner join (
    select cell, count_if(is_correct > was_correct) as n_only_first, count_if(is_correct < was_correct) as n_only_other
    from shared
    group by cell
) using (cell)
inner join pairs on cell = pair_id
order by dataset, other_dataset, feature, run, other_run
