-- What a run's surprisal adds to the held-out log-likelihood of each word's mean reading time, beyond length and frequency.
with recursive means as (
    select
        run, dataset, measure, cluster_id,
        concat_ws(' ', sentence_id, item_id, is_grammatical, position, form) as item_id,
        sum(coalesce(n, 1) * rt) / sum(coalesce(n, 1)) as mean_rt,
        any_value([length, length_1, length_2]) as lengths,
        any_value([frequency, frequency_1, frequency_2]) as frequencies,
        any_value([surprisal, surprisal_1, surprisal_2]) as surprisals
    from reading_times
    group by run, dataset, measure, cluster_id, sentence_id, reading_times.item_id, is_grammatical, position, form
),

-- The variables are the intercept (1), the baseline (2 to 7), surprisal (8 to 10) and the time (11).
complete as (
    select *
    from (
        select
            run, dataset, measure, cluster_id, item_id,
            struct_pack(dataset, measure) as peers,
            count(*) over (partition by run, dataset, measure) as n_settled,
            bool_or(list_count(frequencies) > 0) over (partition by dataset) as has_frequency,
            flatten([
                [1], lengths, case when has_frequency then frequencies else [0, 0, 0] end, surprisals, [mean_rt]
            ]) as variables
        from means
    )
    where list_count(variables) = 11
),

words as (
    select
        run, dataset, measure, has_frequency, unfinished_runs, cluster_id, variables,
        dense_rank() over (order by run, dataset, measure) as fit_id,
        dense_rank() over (partition by peers_id order by cluster_id) % 10 as fold,
        row_number() over (order by run, dataset, measure, item_id) as word_id
    from agreebase_shared('complete')
),

products as (
    select fit_id, fold, i, j, sum(variables[i] * variables[j]) as product
    from words, range(1, 12) as by_row (i), range(1, 12) as by_column (j)
    group by fit_id, fold, i, j
),

-- For each fold, the normal equations of the words of the other folds.
equations as (
    select
        *,
        max(case when i = j then entry end) over (partition by fit_id, fold, i) as scale,
        max(case when i = 1 and j = 1 then entry end) over (partition by fit_id, fold) as n_fitted
    from (select fit_id, fold, i, j, sum(product) over (partition by fit_id, i, j) - product as entry from products)
),

-- Gauss and Jordan's elimination. After step k, column 11 has the fit on the first k variables, and its residual sum of squares.
-- A variable that those before it leave nothing of gets the coefficient 0.
eliminated as (
    select fit_id, fold, i, j, scale, n_fitted, entry, 0 as step from equations
    union all
    select
        fit_id, fold, i, j, scale, n_fitted,
        case
            when diagonal <= 1e-10 * scale_of_diagonal then case when i = step + 1 then 0 else entry end
            when i = step + 1 then entry / diagonal
            else entry - in_column * in_row / diagonal
        end,
        step + 1
    from (
        select
            *,
            max(case when i = step + 1 and j = i then entry end) over (partition by fit_id, fold) as diagonal,
            max(case when i = step + 1 then scale end) over (partition by fit_id, fold) as scale_of_diagonal,
            max(case when i = step + 1 then entry end) over (partition by fit_id, fold, j) as in_row,
            max(case when j = step + 1 then entry end) over (partition by fit_id, fold, i) as in_column
        from eliminated
        where step < 10
    )
),

fits as (
    select
        fit_id, fold, step,
        list(case when i <= step then -entry when i = 11 then 1 else 0 end order by i) as to_residual,
        max(case when i = 11 and entry > 1e-10 * scale and n_fitted >= 30 then entry / n_fitted end) as variance
    from eliminated
    where j = 11 and step in (7, 10)
    group by fit_id, fold, step
),

gains as (
    select
        fit_id as cell_id, '' as measure, false as is_share, '' as stratum, 1 as arm, 1 as sign, cluster_id,
        count(distinct word_id) as n,
        sum(
            case when step = 10 then -0.5 else 0.5 end * (ln(variance) + list_dot_product(variables, to_residual) ** 2 / variance)
        ) as total
    from words
    inner join fits using (fit_id, fold)
    where fit_id not in (select fit_id from fits where variance is null)
    group by fit_id, cluster_id
)

select
    run, dataset, fitted.measure,
    case when has_frequency then 'length and frequency' else 'length' end as baseline,
    n, n_clusters, estimate as gain, low as gain_low, high as gain_high, df, unfinished_runs
from agreebase_estimates('gains') as estimates
inner join (select distinct fit_id, run, dataset, measure, has_frequency, unfinished_runs from words) as fitted on cell_id = fit_id
order by dataset, fitted.measure, run
