-- The correlation of people's means with a run's figures, over items, sentences or words, beside people's own reliability.
with pairs as (
    select
        struct_pack(
            run, dataset, phenomenon, feature, measure, model_measure,
            is_grammatical := case when model_measure = 'error probability' then is_grammatical end
        ) as part,
        cluster_id,
        model - avg(model) over (partition by part) as x,
        people - avg(people) over (partition by part) as y
    from query_named('people_by_item')
    where model is not null
),

clusters as (
    select part, count(*) as n, sum(x) as x, sum(y) as y, sum(x * x) as xx, sum(y * y) as yy, sum(x * y) as xy
    from pairs
    group by part, cluster_id
),

-- The sums of all the other clusters, for a jackknife of Fisher's z. Over all the clusters, x and y sum to 0.
without_each as (
    select
        part, n,
        sum(xy) over whole / nullif(round(sqrt(sum(xx) over whole * sum(yy) over whole), 12), 0) as r,
        nullif(sum(n) over whole - n, 0) as n_left,
        sum(xx) over whole - xx - x * x / n_left as xx_left,
        sum(yy) over whole - yy - y * y / n_left as yy_left,
        case when least(xx_left, yy_left) > 1e-12 then (sum(xy) over whole - xy - x * y / n_left) / sqrt(xx_left * yy_left) end as r_left,
        case when abs(r_left) < 1 - 1e-10 then ln((1 + r_left) / (1 - r_left)) / 2 end as z_left
    from clusters
    window whole as (partition by part)
),

correlations as (
    select
        part,
        sum(n)::bigint as n,
        count(*) as n_clusters,
        any_value(r) as correlation,
        case
            when count(z_left) = count(*) and abs(correlation) < 1 - 1e-10 then ln((1 + correlation) / (1 - correlation)) / 2
        end as z,
        agreebase_t(count(*) - 1) * sqrt((count(*) - 1) * var_pop(z_left)) as reach
    from without_each
    group by part
    having sum(n) > 3
),

trials as (
    select
        struct_pack(
            dataset, phenomenon, feature, measure, model_measure, is_grammatical := case when is_error then is_grammatical end
        ) as part,
        dataset, stimulus_id, is_grammatical, span, participant, figure, coalesce(n, 1) as weight
    from agreebase_trials
    where participant is not null and not is_of_cell
),

-- The halves are drawn by a checksum, since odd and even numbers would follow the lists of a Latin square.
halves as (
    select
        dataset, participant, split,
        row_number() over (partition by dataset, split order by md5(split || ' ' || place)) % 2 = 0 as is_first
    from (
        select dataset, participant, place, unnest(range(20)) as split
        from (
            select *, participant - min(participant) over (partition by dataset) + 1 as place
            from (select distinct dataset, participant from trials)
        )
    )
),

half_means as (
    select
        part_id, split,
        any_value(part) as part,
        sum(weight * figure) filter (where is_first) / sum(weight) filter (where is_first) as first_mean,
        sum(weight * figure) filter (where not is_first) / sum(weight) filter (where not is_first) as second_mean
    from (
        select
            *,
            dense_rank() over (order by part) as part_id,
            dense_rank() over (order by part, stimulus_id, is_grammatical, span) as stimulus
        from trials
    )
    inner join halves using (dataset, participant)
    group by part_id, stimulus, split
),

reliabilities as (
    select part as same_part, 2 * avg(r) / nullif(1 + avg(r), 0) as reliability
    from (
        select any_value(part) as part, corr(first_mean, second_mean) as r
        from half_means
        group by part_id, split
        having count(first_mean + second_mean) > 3
    )
    where isfinite(r)
    group by part
)

select
    part.*, n, n_clusters, correlation,
    tanh(z - reach) as correlation_low,
    tanh(z + reach) as correlation_high,
    reliability
from correlations
left join reliabilities
    on part.dataset = same_part.dataset and part.measure = same_part.measure and part.model_measure = same_part.model_measure
        and part.phenomenon is not distinct from same_part.phenomenon and part.feature is not distinct from same_part.feature
        and part.is_grammatical is not distinct from same_part.is_grammatical
order by part.dataset, part.phenomenon, part.feature, part.measure, part.run, part.is_grammatical desc
