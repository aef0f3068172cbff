-- One row is what one cluster has in one cell of a design. A stimulus counts only if it has a figure in each of the runs,
-- conditions and versions that are compared. Of an item and its repeats, one counts in each cell.
with observations as (
    select
        {study},
        {factors},
        {cluster} as cluster_key,
        ({figure})::double as stimulus_figure,
        (predictions.sentence_id, predictions.item_id) as stimulus,
        (predictions.run, predictions.condition, {version}) as setting,
        coalesce(predictions.repeat_of, predictions.item_id, -predictions.sentence_id) as first_id,
        predictions.run as scored_by
    from {source}
),

counted as (
    select *
    from observations
    qualify row_number() over (partition by {study_keys}, {factor_keys}, setting, first_id order by stimulus) = 1
),

judged as (
    select
        *,
        case
            when stimulus_figure is null then 'region-without-surprisal'
            when {lacks_level} then 'factor-not-known'
            when count(stimulus_figure) over (partition by {study_keys}, stimulus)
                < count(distinct setting) over (partition by {study_keys})
                then 'unshared-stimuli'
        end as why_left_out
    from counted
)

select
    {study_names}, why_left_out,
    {levels},
    dense_rank() over (order by cluster_key) as cluster_id,
    count(*) as n,
    sum(stimulus_figure) as total,
    list(distinct scored_by) as runs
from judged
group by {study_keys}, why_left_out, {factor_keys}, cluster_key
order by all
